import pytest

from tests.hil.radio.rig import Rig


def test_frames_queue_on_their_own_link_only():
    rig = Rig([0, 50, -50], model="shannon")
    for receiver in (1, 1, 2):
        rig.radio.unicast(0, receiver, 100_000, None)
    rig.run(1)
    one_s = 8e5 / rig.radio.link_rate_bps(0, 1)
    assert [time_s / one_s for time_s, *_ in rig.arrivals] == pytest.approx([1, 1, 2])
    assert rig.radio.fragment_bytes is None


def test_a_direct_frame_does_not_overtake_a_relayed_one():
    rig = Rig([0, 101], model="shannon")
    rig.radio.unicast(0, 1, 100, "relayed")
    rig.x_m[1] = 99
    rig.place()
    rig.radio.unicast(0, 1, 100, "direct")
    rig.run(1)
    assert [frame for *_, frame in rig.arrivals] == ["relayed", "direct"]
    assert rig.arrivals[0][0] > 0.05
