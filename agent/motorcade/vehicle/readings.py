"""Decoded sensor values, in SI units. None means that the sensor did not say."""

from typing import Literal

from msgspec import Struct

Gear = Literal["neutral", "park", "forward", "reverse"]


class Fix(Struct, frozen=True, gc=False):
    """One GNSS epoch with a position."""

    lat: float
    lon: float
    speed_mps: float | None = None
    heading_deg: float | None = None  # clockwise from true north
    utc_s: float | None = None  # since 1970, as the receiver believes; never used for timing
    elevation_m: float | None = None  # above the ellipsoid
    accuracy_m: float | None = None  # horizontal, one sigma


class Motion(Struct, frozen=True, gc=False):
    """The wanted values of one CAN frame."""

    speed_mps: float | None = None
    yaw_rate_dps: float | None = None  # clockwise
    acceleration_mps2: float | None = None  # forwards
    lateral_acceleration_mps2: float | None = None  # to the right
    steering_deg: float | None = None  # of the wheel, clockwise
    braking: bool | None = None
    gear: Gear | None = None
    lat: float | None = None  # from a GNSS receiver that speaks CAN
    lon: float | None = None
