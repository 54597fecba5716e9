"""The values that can be taken from CAN, and the units and words in which a DBC gives them."""

import math
import re
from typing import NamedTuple

from motorcade.vehicle.readings import Gear

KMH_MPS = 1 / 3.6

_SPEED = {
    "m/s": 1.0,
    "mps": 1.0,
    "cm/s": 0.01,
    "mm/s": 0.001,
    **dict.fromkeys(("km/h", "kph", "kmh", "kmph"), KMH_MPS),
    **dict.fromkeys(("mph", "mi/h", "mile/h"), 0.44704),
    **dict.fromkeys(("kn", "kt", "knot"), 1852 / 3600),
}
_ANGLE = {"deg": 1.0, "rad": math.degrees(1)}
_TURN = {"deg/s": 1.0, "dps": 1.0, "rad/s": math.degrees(1)}
_ACCELERATION = {"m/s2": 1.0, "m/s/s": 1.0, "m/ss": 1.0, "mps2": 1.0, "g": 9.80665}
_SPELLINGS = (
    (r"[\s_^*\[\]()]", ""),
    (r"°|º|degrees?|grad", "deg"),
    (r"radians?", "rad"),
    (r"²", "2"),
    (r"per|/+", "/"),
    (r"sec(onds?)?", "s"),
    (r"hours?|hr", "h"),
    (r"met(er|re)s?", "m"),
    (r"(?<=knot)s|(?<=kt)s|(?<=mile)s", ""),
)


class Quantity(NamedTuple):
    """A field of `Motion`. One without units is a state."""

    field: str
    units: dict[str, float]  # factors to the field's own unit
    limit: float = math.inf  # no road vehicle reaches it: beyond lie the codes for "no value"


QUANTITIES = {
    "speed": Quantity("speed_mps", _SPEED, 125.0),
    "yaw_rate": Quantity("yaw_rate_dps", _TURN, 300.0),
    "acceleration": Quantity("acceleration_mps2", _ACCELERATION, 20.0),
    "lateral_acceleration": Quantity("lateral_acceleration_mps2", _ACCELERATION, 20.0),
    "steering": Quantity("steering_deg", _ANGLE, 1500.0),
    "braking": Quantity("braking", {}),
    "gear": Quantity("gear", {}),
    "lat": Quantity("lat", _ANGLE, 90.0),
    "lon": Quantity("lon", _ANGLE, 180.0),
}

_NO_VALUE = re.compile(r"\b(sna|invalid|error|fault|unavailable|not available|init|unknown)\b")
_GEARS: dict[Gear, str] = {
    "park": r"p|park|parking",
    "reverse": r"r\d?|rev|reverse",
    "neutral": r"n|neutral",
    "forward": r"[dsblme]\d*|ds|\d+(st|nd|rd|th)?|drive|forward|sport|low|manual|eco|first|second",
}


def factor(quantity: Quantity, unit: str) -> float | None:
    """What turns a value in `unit`, however spelt, into the quantity's own."""
    unit = unit.replace("Â", "").lower()  # UTF-8 read as Windows-1252 has Â before ° and ²
    for spelling, plain in _SPELLINGS:
        unit = re.sub(spelling, plain, unit)
    return quantity.units.get(unit)


def means_no_value(label: str) -> bool:
    """Whether a label in a DBC's value table marks a code that is not data."""
    return bool(_NO_VALUE.search(label.lower().replace("_", " ")))


def gear_named(label: str) -> Gear | None:
    """The gear that a label such as `D`, `Reverse` or `DI_GEAR_P` stands for."""
    words = re.findall(r"[a-z0-9]+", label.lower())
    if not means_no_value(label):
        for gear, names in _GEARS.items():
            if any(re.fullmatch(names, word) for word in words):
                return gear
    return None
