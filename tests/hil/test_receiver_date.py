import pytest

from tests.support.scenarios import fleet_of

ROLLOVER_S = 1024 * 7 * 86_400


@pytest.mark.parametrize("step_s", [-ROLLOVER_S, ROLLOVER_S])
@pytest.mark.parametrize("wrong", [["client"], ["near", "far"]])
def test_strangers_meet_and_offload_though_a_receivers_date_is_twenty_years_off(
    tmp_path, wrong, step_s
):
    with fleet_of(tmp_path, duration_s=90) as fleet:
        fleet.inject("clock-step", vehicles=wrong, step_s=step_s)
        reboot = fleet.inject("crash", vehicles="*")  # so that certificates are judged afresh
        fleet.advance(1)
        reboot()
        fleet.advance(2)
        client_s, near_s = (fleet.status(name).pose["utc_s"] for name in ("client", "near"))
        assert abs(client_s - near_s) == pytest.approx(ROLLOVER_S, abs=5)
        fleet.wait_until(lambda: fleet.submit("client", "echo", bytes(20_000)).result().offloaded)
