"""Replay tests. Copy this folder, and run `pytest` in it, or `pytest --fleet-runtime process`."""

from motorcade.services.basic import fingerprint

FRAME = bytes(range(256)) * 200


def test_the_van_offloads_to_a_car_going_its_way(fleet):
    fleet.start("convoy.toml")
    fleet.wait_until(lambda: len(fleet.status("van").neighbours) == 3)

    objections = [neighbour.objection for neighbour in fleet.status("van").neighbours]
    assert objections.count(None) == 2

    result = fleet.submit("van", "fingerprint", FRAME, deadline_s=0.5).result()
    assert result.server in {"near", "far"}
    assert result.value == fingerprint(FRAME)


def test_a_task_survives_a_tunnel_and_offloading_resumes_after_it(fleet):
    fleet.start("convoy.toml")
    fleet.advance(1)

    leave_tunnel = fleet.inject("tunnel", vehicles="van")
    assert fleet.submit("van", "fingerprint", FRAME).result().server == "van"

    leave_tunnel()
    fleet.wait_until(lambda: fleet.submit("van", "fingerprint", FRAME).result().offloaded)
