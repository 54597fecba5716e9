"""Fuses GNSS and CAN into one state, in which every value expires."""

from msgspec import Struct

from motorcade.vehicle.readings import Fix, Gear, Motion

FIX_LEASE_S = 2.5
MOTION_LEASE_S = 1.0


class Pose(Struct, gc=False):
    """What is known of the vehicle at one moment. None means unavailable."""

    lat: float | None = None
    lon: float | None = None
    speed_mps: float | None = None
    heading_deg: float | None = None
    utc_s: float | None = None
    elevation_m: float | None = None
    accuracy_m: float | None = None
    reckoned: bool = False  # the position comes from dead reckoning, not from a fix
    yaw_rate_dps: float | None = None
    acceleration_mps2: float | None = None
    lateral_acceleration_mps2: float | None = None
    steering_deg: float | None = None
    braking: bool | None = None
    gear: Gear | None = None


class VehicleState:
    """The newest readings, each with its age."""

    def __init__(self, fixed_position: tuple[float, float] | None = None) -> None:
        self._fixed = fixed_position
        self._fix: Fix | None = None
        self._fix_s = 0.0
        self._motion = Motion()
        self._motion_s = 0.0

    def on_fix(self, now_s: float, fix: Fix) -> None:
        self._fix, self._fix_s = fix, now_s

    def on_motion(self, now_s: float, motion: Motion) -> None:
        self._motion, self._motion_s = motion, now_s

    def pose(self, now_s: float) -> Pose:
        fix = self._fix
        if self._fixed is not None:
            pose = Pose(*self._fixed, 0.0)
        elif fix is not None and now_s - self._fix_s <= FIX_LEASE_S:
            pose = Pose(fix.lat, fix.lon, fix.speed_mps, fix.heading_deg, fix.utc_s)
        else:
            pose = Pose()
        if self._motion.speed_mps is not None and now_s - self._motion_s <= MOTION_LEASE_S:
            pose.speed_mps = self._motion.speed_mps
        return pose
