"""Traffic that needs no file. A longer run of the same seed begins with the shorter one."""

import math

import numpy as np

from motorcade.errors import InputError
from motorcade_hil.traces.points import MAX_POINTS, Floats, Points
from motorcade_hil.traces.settings import TraceSettings

DEFAULT_VEHICLES = 20
HIGHWAY_MPS, GRID_MPS = 25.0, 12.0
LANE_M = 3.5


def generate(settings: TraceSettings, duration_s: float, seed: int) -> Points:
    count = settings.vehicles or DEFAULT_VEHICLES
    rng = np.random.default_rng([abs(seed), *b"traffic"])
    layout = _highway if settings.generate == "highway" else _grid
    time_s, x_m, y_m = np.broadcast_arrays(*layout(settings, count, duration_s, rng))
    return Points(
        [f"v{number}" for number in range(count)],
        np.repeat(np.arange(count, dtype=np.int32), time_s.shape[1]),
        time_s.ravel(),
        x_m.ravel(),
        y_m.ravel(),
        geographic=False,
        max_gap_s=math.inf,
    )


def _highway(
    settings: TraceSettings, count: int, duration_s: float, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """A pack that drives east, in which each vehicle drifts about its own place.

    With two directions the road is closed into a loop, so that its density stays as it is.
    """
    speed_mps = HIGHWAY_MPS if settings.speed_mps is None else settings.speed_mps
    time_s = np.arange(_within_limit(count, duration_s + 2), dtype=float)[None, :]
    spacing_m = 1000 / settings.density_per_km * settings.directions
    place = np.arange(count)[:, None]
    # Less than half the distance to the next in the same lane, so that none passes through another.
    drift_m = min(0.3 * spacing_m * settings.lanes, 8.0, speed_mps)
    period_s, phase = rng.uniform(30, 60, (count, 1)), rng.random((count, 1))
    along_m = (
        (place + 0.5) * spacing_m
        + speed_mps * time_s
        + drift_m * np.sin(2 * np.pi * (time_s / period_s + phase))
    )
    aside_m = -LANE_M * (place % settings.lanes + 0.5)
    if settings.directions == 1:
        return time_s, along_m, aside_m
    length_m = count * spacing_m / 2
    beyond_m = along_m % (2 * length_m) - length_m
    return time_s, length_m - np.abs(beyond_m), np.where(beyond_m < 0, aside_m, -aside_m)


def _grid(
    settings: TraceSettings, count: int, duration_s: float, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """A square of streets. At a crossing, half the vehicles go on and the others turn."""
    side_m = 1000 * math.sqrt(count / settings.density_per_km2)
    blocks = max(1, round(side_m / settings.block_m))
    block_m = side_m / blocks
    mean_mps = max(GRID_MPS if settings.speed_mps is None else settings.speed_mps, 1e-6)
    block_s = block_m / (mean_mps * rng.uniform(0.8, 1.2, (count, 1)))
    steps = _within_limit(count, duration_s / block_s.min() + 3)
    time_s = (np.arange(steps) - rng.random((count, 1))) * block_s
    aside = (rng.uniform(-LANE_M, LANE_M, (count, 2)) @ [1, 1j])[:, None]

    # Crossings and directions are complex numbers, so a quarter turn is a product with i.
    crossings = np.empty((count, steps), complex)
    here = rng.integers(0, blocks + 1, (count, 2)) @ np.array([1, 1j])
    direction = rng.choice([1, 1j, -1, -1j], count)
    for step in range(steps):
        crossings[:, step] = here
        options = direction[:, None] * np.array([1, 1j, -1j])
        there = here[:, None] + options
        inside = (np.minimum(there.real, there.imag) >= 0) & (
            np.maximum(there.real, there.imag) <= blocks
        )
        odds = np.cumsum(inside * [2, 1, 1], axis=1)
        choice = (odds > rng.random((count, 1)) * odds[:, -1:]).argmax(axis=1)
        direction = options[np.arange(count), choice]
        here = here + direction
    places = crossings * block_m + aside
    return time_s, places.real, places.imag


def _within_limit(count: int, steps: float) -> int:
    if count * steps > MAX_POINTS:
        raise InputError(
            f"trace.generate: {count} vehicles for so long need more than {MAX_POINTS:,} points; "
            "lower trace.vehicles or duration_s"
        )
    return int(steps)
