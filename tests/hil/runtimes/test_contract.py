"""What holds in every runtime. One fleet of real agents serves many checks, to save time."""

import pytest

import motorcade
from tests.support.bench import Bench
from tests.support.scenarios import TRIO, fleet_of

DATA = bytes(20_000)
SERVICE = """
import motorcade

@motorcade.service(version=2)
def total(numbers):
    return sum(numbers)
"""


SLOW = pytest.mark.system, pytest.mark.timeout(600)


@pytest.fixture(
    params=["sim", "process", *(pytest.param(name, marks=SLOW) for name in ("container", "board"))]
)
def runtime(request, tmp_path):
    """The scenario's keys. With a board, that is the first vehicle and the others are simulated."""
    if request.param == "board":
        with Bench(tmp_path, "pi") as bench:
            bench.power_on("pi")
            yield bench.tables()
        return
    if request.param == "container":
        request.getfixturevalue("engine")
    yield {"runtime": request.param, "container": {"engine": "podman"}}


def neighbours(fleet, vehicle):
    return len(fleet.status(vehicle).neighbours)


def offloads(fleet):
    return fleet.submit("client", "echo", DATA).result().offloaded


def test_sensor_faults_reach_the_agent(tmp_path, runtime):
    with fleet_of(tmp_path, duration_s=90, **runtime) as fleet:

        def pose():
            return fleet.status("client").pose

        fleet.wait_until(lambda: neighbours(fleet, "client") == 2 and pose()["yaw_rate_dps"] == 0)
        assert pose()["speed_mps"] == pytest.approx(20, abs=0.1)
        assert pose()["heading_deg"] == pytest.approx(90, abs=0.1)

        before_s = pose()["utc_s"]
        fleet.inject("clock-step", vehicles="client", step_s=-1024 * 7 * 86400)
        fleet.wait_until(lambda: abs(pose()["utc_s"] - before_s) > 86400)
        fleet.wait_until(lambda: offloads(fleet))

        end = fleet.inject("can-silence", vehicles="client")
        fleet.wait_until(lambda: pose()["yaw_rate_dps"] is None)
        end()
        end = fleet.inject("gnss-outage", vehicles="client")
        fleet.wait_until(lambda: pose()["reckoned"])
        end()
        fleet.wait_until(lambda: not pose()["reckoned"])


def test_no_fault_of_the_air_or_the_broker_fails_a_task(tmp_path, runtime):
    with fleet_of(tmp_path, duration_s=90, tasks_per_s=0.5, **runtime) as fleet:
        for kind, keys in [
            ("loss", {"share": 0.2}),
            ("duplication", {"share": 0.5}),
            ("reordering", {"share": 0.5}),
        ]:
            end = fleet.inject(kind, **keys)
            fleet.wait_until(lambda: offloads(fleet))
            end()
        for kind, keys in [("partition", {"vehicles": "client"}), ("broker-restart", {})]:
            end = fleet.inject(kind, duration_s=60, **keys)
            assert not offloads(fleet)
            end()
            fleet.wait_until(lambda: offloads(fleet))
        results = fleet.finish()
    assert results.failures == []
    assert results.summary["tasks"]["failed"] == 0
    assert results.summary["counters"]["dropped.replayed"] > 0


def test_a_crash_costs_only_the_crashed_vehicles_own_tasks(tmp_path, runtime):
    with fleet_of(tmp_path, duration_s=90, **runtime) as fleet:
        fleet.wait_until(lambda: offloads(fleet))
        survivor = fleet.submit("client", "echo", bytes(150_000))
        doomed = fleet.submit("near", "echo", bytes(1_000_000))
        fleet.wait_until(lambda: fleet.status("near").queue + fleet.status("far").queue)
        reboot = fleet.inject("crash", vehicles=["near", "far"])
        assert survivor.result().server == "client"
        with pytest.raises(motorcade.AgentUnavailableError):
            doomed.result()
        reboot()
        fleet.wait_until(lambda: offloads(fleet), 30)
        results = fleet.finish()
    assert results.failures == []
    assert [task.error for task in results.tasks if task.error] == ["vehicle-down"]


def test_vehicles_enter_and_leave_and_serve_a_users_service(tmp_path, runtime):
    (tmp_path / "mine.py").write_text(SERVICE)
    vehicles = {"client": TRIO["client"], "early": (20, 0, 2), "late": (30, 3.5, 100)}
    groups = [{"ids": "late", "services": ["mine.py"], "service_s": {"total": 0.25}}]
    with fleet_of(tmp_path, vehicles, duration_s=90, fleet={"group": groups}, **runtime) as fleet:
        assert fleet.is_running("early")
        assert fleet.is_running("late") == (fleet.runtime.boot_s > 3.5)  # as a container's is
        with pytest.raises(motorcade.NoServerError):
            fleet.submit("client", "total", [1], give_up_s=0.5).result()
        fleet.advance(3.5)
        assert not fleet.is_running("early")
        fleet.wait_until(
            lambda: any("total@2" in near.services for near in fleet.status("client").neighbours)
        )
        result = fleet.submit("client", "total", [1, 2, 3]).result()
        assert (result.value, result.server) == (6, "late")
        assert fleet.finish().tasks[-1].outcome.run_s == pytest.approx(0.25, rel=0.01)


def test_a_vehicle_replays_recorded_logs_as_they_stand(tmp_path, runtime, shared):
    can = {
        "source": str(shared / "data/can/rav4_highway.log.gz"),
        "dbc": str(shared / "data/can/dbc/toyota_prius_2010_pt.dbc"),
        "signals": {"speed": "SPEED.SPEED"},
    }
    log = str(shared / "data/gnss/drive_midnight.nmea")
    groups = [{"gnss_log": log, "can": can}]
    with fleet_of(tmp_path, trace={"path": log}, fleet={"group": groups}, **runtime) as fleet:
        (name,) = fleet.vehicles
        fleet.wait_until(lambda: fleet.status(name).pose["lat"] and fleet.now_s > 0.5)
        pose = fleet.status(name).pose
    assert pose["lat"] == pytest.approx(39.40385, abs=0.002)
    assert 8 < pose["speed_mps"] < 20.3
