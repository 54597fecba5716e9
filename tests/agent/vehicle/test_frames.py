import math

import pytest
from can import Message

from motorcade.runtime.inputs import decoder_for
from motorcade.vehicle.quantities import QUANTITIES, factor, gear_named
from motorcade.vehicle.readings import Motion
from motorcade.vehicle.settings import CanSettings


def frame(can_id, data, **flags):
    flags = {"is_extended_id": can_id > 0x7FF, **flags}
    return Message(arbitration_id=can_id, data=bytes.fromhex(data), **flags)


def j1939(can_id, data):
    return decoder_for(CanSettings(j1939=True)).decode(frame(can_id, data))


@pytest.mark.parametrize("can_id", [0x18FEF100, 0x0CFEF147, 0x1CFEF1FE])
def test_j1939_matches_on_the_group_whatever_the_priority_and_source(can_id):
    assert j1939(can_id, "FF0024DFFFFFFFFF") == Motion(speed_mps=10.0, braking=True)
    assert j1939(can_id | 1 << 24, "FF0024DFFFFFFFFF") is None  # the other data page


@pytest.mark.parametrize("speed", ["00FB", "00FE", "FFFE", "FFFF"])
def test_j1939_reserved_values_are_not_data(speed):
    assert j1939(0x18FEF100, f"FF{speed}EFFFFFFFFF") is None


def test_a_j1939_left_turn_is_negative():
    yaw = round((0.5 + 3.92) * 8192).to_bytes(2, "little").hex()
    motion = j1939(0x18F0090B, f"FFFFFF{yaw}FFFF87")
    assert motion.yaw_rate_dps == pytest.approx(-math.degrees(0.5), abs=0.01)
    assert (motion.acceleration_mps2, motion.steering_deg) == (pytest.approx(1), None)


@pytest.mark.parametrize(
    ("raw", "gear"), [("7C", "reverse"), ("7D", "neutral"), ("83", "forward"), ("FB", "park")]
)
def test_j1939_gears(raw, gear):
    assert j1939(0x18F00503, f"FFFFFF{raw}FFFFFFFF") == Motion(gear=gear)


@pytest.mark.parametrize(
    ("can_id", "data", "speed_mps"),
    [
        (0x7E8, "03410D2400000000", 10),
        (0x7EF, "03410D24", 10),
        (0x18DAF110, "03410D24AAAAAAAA", 10),
        (0x7E8, "06410C0D0D0D2400", 10),  # engine speed and speed in one reply
        (0x7E8, "04410C0D0D0D2400", None),  # what follows the reply is padding
        (0x7E8, "037F011200000000", None),
        (0x7E8, "1041410D24000000", None),
        (0x7E8, "03410D", None),
        (0x7DF, "03410D2400000000", None),
    ],
)
def test_obd_takes_the_speed_from_replies_and_nothing_else(can_id, data, speed_mps):
    motion = decoder_for(CanSettings(obd=True)).decode(frame(can_id, data))
    assert motion == (speed_mps and Motion(speed_mps=speed_mps))


def test_short_and_error_frames_are_counted_and_skipped():
    decoder = decoder_for(CanSettings(j1939=True))
    assert decoder.decode(frame(0x18FEF100, "FF00")) is None
    assert decoder.decode(frame(0x18FEF100, "FF0024FF", is_error_frame=True)) is None
    assert decoder.decode(frame(0x18FEF100, "", is_remote_frame=True)) is None
    assert decoder.decode(frame(0x123, "")) is None
    assert decoder.bad == 2


@pytest.mark.parametrize(
    ("name", "units", "expected"),
    [
        ("speed", ["km/h", "KPH", "Km/Hr", "km per hour", "[km/h]"], 1 / 3.6),
        ("speed", ["mph", "MPH", "miles/hour"], 0.44704),
        ("speed", ["m/s", "m/sec", "meters per second"], 1),
        ("speed", ["", "rpm", "m/s2"], None),
        ("yaw_rate", ["deg/s", "°/s", "Â°/s", "degrees/sec", "Grad/s"], 1),
        ("yaw_rate", ["rad/s", "radians/second"], math.degrees(1)),
        ("acceleration", ["m/s^2", "m/s²", "m/sÂ²", "m/s/s", "m/s**2"], 1),
    ],
)
def test_units_as_dbc_files_spell_them(name, units, expected):
    assert [factor(QUANTITIES[name], unit) for unit in units] == [expected] * len(units)


def test_gears_as_dbc_files_name_them():
    labels = ["P", "DI_GEAR_R", "Neutral", "D", "B", "3rd", "DI_GEAR_SNA", "between"]
    gears = ["park", "reverse", "neutral", "forward", "forward", "forward", None, None]
    assert list(map(gear_named, labels)) == gears
