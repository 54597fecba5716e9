"""Evidence of what two unlabelled coordinates are."""

from collections import Counter
from dataclasses import replace

import numpy as np

from motorcade_hil.traces.cleaning import in_order, usable
from motorcade_hil.traces.plane import offsets_m
from motorcade_hil.traces.points import Floats, Points

SAMPLE = 200_000
FASTEST_MPS = 150.0


def steps(points: Points) -> tuple[Points, Floats]:
    """A sorted sample, and the speed from each point to the next; NaN where there is no step."""
    sample = points.take(np.arange(min(len(points), SAMPLE)))
    sample = in_order(sample.take(usable(sample, Counter())))
    interval_s = np.diff(sample.time_s)
    interval_s[(interval_s <= 0) | (np.diff(sample.vehicle) != 0)] = np.nan
    return sample, np.hypot(*offsets_m(sample)) / interval_s


def look_like_degrees(points: Points) -> bool:
    """Whether x and y are longitude and latitude. Metres, read so, give absurd speeds."""
    east, north = points.east[:SAMPLE], points.north[:SAMPLE]
    fixes = np.isfinite(east + north) & ((east != 0) | (north != 0))
    east, north = east[fixes], north[fixes]
    if not len(east) or np.mean((np.abs(east) <= 180) & (np.abs(north) <= 90)) < 0.9:
        return False
    _, speed_mps = steps(replace(points, geographic=True))
    if (speed_mps > 0).any():
        return bool(np.median(speed_mps[speed_mps > 0]) < FASTEST_MPS)
    # Nothing moves. Vehicles cannot all stand within a metre, and none is placed to a millimetre.
    return bool(max(np.ptp(east), np.ptp(north)) < 1 and (np.round(east, 2) != east).any())
