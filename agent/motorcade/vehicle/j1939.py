"""SAE J1939: matching by parameter group, reserved values, and the signals that need no DBC."""

import math

from motorcade.vehicle.frames import Bits, Match, Signal
from motorcade.vehicle.quantities import KMH_MPS, QUANTITIES

_CCVS1, _VDC2, _ETC2 = 65265, 61449, 61445
_DEG = math.degrees(1)


def group_of(can_id: int) -> Match:
    """Frames of the same parameter group, whatever their priority, source and destination."""
    addressed = can_id >> 16 & 0xFF < 240
    mask = 0x3FF0000 if addressed else 0x3FFFF00
    return Match(can_id & mask, mask, extended=True)


def highest_valid(length: int) -> int:
    """Raw values above this mean reserved, error or not available."""
    if length >= 8:
        return (0xFB << length - 8) - 1
    return (1 << length) - 3 if length > 1 else 1


def _signal(name: str, pgn: int, bits: Bits, scale: float = 1.0, offset: float = 0.0) -> Signal:
    highest = highest_valid(bits.length)
    return Signal(QUANTITIES[name], group_of(pgn << 8), bits, scale, offset, highest=highest)


# J1939 counts turns and sideways acceleration to the left, and `Motion` to the right.
SIGNALS = (
    _signal("speed", _CCVS1, Bits(8, 16), KMH_MPS / 256),  # SPN 84
    _signal("braking", _CCVS1, Bits(28, 2)),  # SPN 597
    _signal("steering", _VDC2, Bits(0, 16), -_DEG / 1024, 31.374 * _DEG),  # SPN 1807
    _signal("yaw_rate", _VDC2, Bits(24, 16), -_DEG / 8192, 3.92 * _DEG),  # SPN 1808
    _signal("lateral_acceleration", _VDC2, Bits(40, 16), -1 / 2048, 15.687),  # SPN 1809
    _signal("acceleration", _VDC2, Bits(56, 8), 0.1, -12.5),  # SPN 1810
    Signal(  # SPN 523
        QUANTITIES["gear"],
        group_of(_ETC2 << 8),
        Bits(24, 8),
        states={
            **dict.fromkeys(range(125), "reverse"),
            125: "neutral",
            **dict.fromkeys(range(126, 251), "forward"),
            251: "park",
        },
    ),
)
