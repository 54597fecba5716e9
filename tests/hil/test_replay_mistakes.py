"""What the author of a replay test gets wrong, and is told."""

import numpy as np
import pytest

import motorcade
from motorcade.errors import InputError
from motorcade_hil.scenario import load_scenario
from tests.support.processes import command
from tests.support.scenarios import TRIO, fleet_of, write_scenario

TYPO = """
def test_typo(fleet):
    fleet.start("scenario.toml")
    fleet.submit("client", "ecko", 1).result()
"""


def test_a_failure_shows_the_tests_own_line_the_figures_and_the_report(tmp_path):
    write_scenario(tmp_path)
    (tmp_path / "test_typo.py").write_text(TYPO)
    shown = command("pytest", "--fleet-out", "kept", cwd=tmp_path).stdout
    assert "serves 'ecko'; in reach: echo@1 fingerprint@1" in shown
    assert "test_typo.py:4: NoServerError" in shown
    assert "1 submitted: 0 on time" in shown
    assert str(next(tmp_path.glob("kept/*/report.html"))) in shown


def test_a_service_that_is_out_of_reach_is_traced_to_its_vehicle(tmp_path):
    groups = [{"ids": ["client", "near"], "built_in_services": False}]
    with fleet_of(tmp_path, fleet={"group": groups}, offload={"range_m": 30}) as fleet:
        with pytest.raises(motorcade.NoServerError, match=r"far has it, but .* out of range"):
            fleet.submit("client", "echo", 1).result()
        fleet.inject("partition", vehicles="client")
        fleet.wait_until(lambda: not fleet.status("client").neighbours)
        with pytest.raises(motorcade.NoServerError, match="no neighbour is heard"):
            fleet.submit("client", "echo", 1).result()


def test_neighbours_have_their_names_before_they_have_met(tmp_path):
    with fleet_of(tmp_path, offload={"policy": "local"}) as fleet:
        fleet.advance(1)
        assert [near.name for near in fleet.status("client").neighbours] == ["near", "far"]


def test_numbered_vehicles_need_no_quotes(tmp_path):
    vehicles = dict(enumerate(TRIO.values()))
    groups = [{"ids": 0, "cpu_ghz": 1}, {"ids": [1, 2], "cpu_ghz": 3}]
    with fleet_of(tmp_path, vehicles, fleet={"group": groups}) as fleet:
        assert [fleet.status(number).capacity.worker_hz for number in vehicles] == [1e9, 3e9, 3e9]
        fleet.inject("crash", vehicles=0)
        with pytest.raises(motorcade.AgentUnavailableError, match="0 has no power"):
            fleet.status(0)


def test_a_call_that_no_agent_would_take_is_refused(tmp_path):
    with fleet_of(tmp_path) as fleet:
        assert fleet.submit("client", "echo", 1, deadline_s=np.float32(1)).result().value == 1
        with pytest.raises(InputError, match="deadline_s"):
            fleet.submit("client", "echo", 1, deadline_s=-1)
        with pytest.raises(InputError, match="advance"):
            fleet.advance(-1)
        with pytest.raises(InputError, match="lambda"):
            fleet.wait_until(fleet.is_running("near"))


def test_keys_that_had_no_effect_are_noted(tmp_path):
    groups = [{"service_s": {"echo": 0.1, "ecko": 0.1, "_learner": 0.1}}]
    with fleet_of(tmp_path, fleet={"group": groups}, fault=[{"kind": "tunnel", "at_s": 60}]) as run:
        run.submit("client", "echo", 1)
        notes = run.finish().summary["notes"]
    assert [note for note in notes if note.startswith(("fault", "service_s"))] == [
        "fault[0] is due only after the run's end",
        "service_s has 'ecko', which no task asked for",
    ]


def test_a_group_needs_two_brackets(tmp_path):
    with pytest.raises(InputError, match=r"begin each with \[\[fleet.group\]\]"):
        load_scenario(write_scenario(tmp_path, fleet={"group": {"cpu_ghz": 1}}))
