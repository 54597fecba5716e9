"""What a table's numbers mean, where only the numbers can show it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from motorcade.errors import InputError
from motorcade_hil.traces.plane import offsets_m, wrapped_deg
from motorcade_hil.traces.points import DAY_S, Floats, Points
from motorcade_hil.traces.readers.degrees import SAMPLE, look_like_degrees, steps
from motorcade_hil.traces.settings import TraceSettings
from motorcade_hil.traces.tables.columns import Roles

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "day": DAY_S}
METRES = {"m": 1.0, "km": 1000.0, "ft": 0.3048}
METRES_PER_SECOND = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704, "kn": 0.51444, "ft/s": 0.3048}
SPREADSHEET_DAYS_TO_1970 = 25_569
YEAR_1980_S = 3.15e8  # a smaller number counts from the start of a recording
_FINER_FROM = {"ms": 1e11, "us": 1e14, "ns": 1e17}  # since 1970


def numeric_times_s(
    times: Floats, unit: str | None, settings: TraceSettings, notes: list[str]
) -> tuple[Floats, bool]:
    """Seconds, and whether they count from 1970."""
    if settings.frame_rate_hz:
        return times / settings.frame_rate_hz, False
    sample = np.unique(times[:SAMPLE][np.isfinite(times[:SAMPLE])])
    if not len(sample):
        return times, False
    typical = float(np.median(sample))
    unit = settings.time_unit or (unit if unit in SECONDS else None)
    if unit is None:
        # No vehicle reports 200 times a second, so steps that small are fractions of a day.
        in_days = len(sample) > 1 and np.median(np.diff(sample)) < 0.005
        unit = "day" if in_days and SPREADSHEET_DAYS_TO_1970 < typical < 80_000 else "s"
        if typical > YEAR_1980_S and np.nanmax(times) > 100 * np.nanmin(times):  # files may differ
            notes.append("each time is in s, ms, us or ns, by its size; see trace.time_unit")
            finest_first = [times > least for least in reversed(_FINER_FROM.values())]
            units_s = [SECONDS[finer] for finer in reversed(_FINER_FROM)]
            return times * np.select(finest_first, units_s, 1.0), True
        for finer, least in _FINER_FROM.items():
            unit = finer if typical > least else unit
        notes.append(f"times are in {unit}, judged by their size; trace.time_unit overrides that")
    if unit == "day" and typical > SPREADSHEET_DAYS_TO_1970:
        return np.round((times - SPREADSHEET_DAYS_TO_1970) * DAY_S, 3), True
    return times if unit == "s" else times * SECONDS[unit], typical * SECONDS[unit] > YEAR_1980_S


def across_midnight(time_s: Floats) -> Floats:
    """Times of day. A log that begins in the evening and has no noon goes on into the next day."""
    if time_s[0] > 0.75 * DAY_S and not (np.abs(time_s - DAY_S / 2) < DAY_S / 4).any():
        return np.where(time_s < DAY_S / 2, time_s + DAY_S, time_s)
    return time_s


def placed(points: Points, roles: Roles, path: Path, settings: TraceSettings) -> Points:
    """`points` come with the first coordinate of the file in `east`, and its second in `north`."""
    order = "xy" if settings.crs else roles.order or settings.coordinates
    if order is None and (settings.length_unit or not look_like_degrees(points)):
        order = "xy"
    if order is None:
        first, second = (
            np.mean(np.abs(values[:: len(points) // SAMPLE + 1]) > 90) > 0.1
            for values in (points.east, points.north)
        )
        if first != second:
            order, reason = "lonlat" if first else "latlon", "only a longitude exceeds 90"
        elif roles.usual_order:
            order, reason = roles.usual_order
        else:
            row = int(np.argmax(np.isfinite(points.east + points.north)))
            raise InputError(
                f"{path}: the order of the coordinates is ambiguous: either of {points.east[row]} "
                f'and {points.north[row]} may be the latitude. Set trace.coordinates to "latlon" '
                'or "lonlat" (inspect takes --coordinates)'
            )
        points.notes.append(f"order is {order}: {reason}; trace.coordinates overrides that")
    if order == "latlon":
        return replace(points, east=points.north, north=points.east, geographic=True)
    if order == "lonlat":
        return replace(points, geographic=True)
    unit = settings.length_unit or roles.units.get("x", "m")
    if settings.crs or unit == "m" or unit not in METRES:
        return points
    points.notes.append(f"x and y are in {unit}; trace.length_unit overrides that")
    return replace(points, east=points.east * METRES[unit], north=points.north * METRES[unit])


def with_motion(points: Points, roles: Roles) -> Points:
    """Speed and heading in our units, which are found by comparing them with the positions.

    A column that agrees with the positions in no known unit is left out.
    """
    if points.speed_mps is None and points.heading_deg is None:
        return points
    sample, moved_mps = steps(points)
    moving = np.flatnonzero(moved_mps > 1)
    speed_mps = heading_deg = None

    if points.speed_mps is not None and sample.speed_mps is not None:
        stated = (sample.speed_mps[moving] + sample.speed_mps[moving + 1]) / 2
        errors = {
            unit: abs(_median(stated * scale / moved_mps[moving]) - 1)
            for unit, scale in METRES_PER_SECOND.items()
        }
        unit = roles.units.get("speed")
        if unit not in METRES_PER_SECOND:
            unit = _best(errors, 0.1)
        speed_mps = points.speed_mps * METRES_PER_SECOND[unit] if unit else None
        points.notes.append(f"speed is in {unit}" if unit else _unused("speed"))

    if points.heading_deg is not None and sample.heading_deg is not None:
        conventions = {
            "degrees clockwise from north": (0, 1.0),
            "degrees anticlockwise from east": (90, -1.0),
            "radians clockwise from north": (0, 180 / np.pi),
            "radians anticlockwise from east": (90, -180 / np.pi),
        }
        stated = _angles(sample.heading_deg[moving])
        course_deg = np.degrees(np.arctan2(*offsets_m(sample, moving, moving + 1)))
        errors = {
            name: _median(np.abs(wrapped_deg(zero + scale * stated - course_deg)))
            for name, (zero, scale) in conventions.items()
        }
        usual = list(conventions)[-1 if roles.units.get("heading") == "rad" else 0]
        name = usual if not len(moving) or errors[usual] < 10 else _best(errors, 30)
        if name:
            zero, scale = conventions[name]
            heading_deg = wrapped_deg(zero + scale * _angles(points.heading_deg))
        points.notes.append(f"heading is in {name}" if name else _unused("heading"))
    return replace(points, speed_mps=speed_mps, heading_deg=heading_deg)


def _angles(values: Floats) -> Floats:
    """Loggers write 511 or 999 for none."""
    return np.where(np.abs(values) <= 360, values, np.nan)


def _median(values: Floats) -> float:
    values = values[np.isfinite(values)]
    return float(np.median(values)) if len(values) else np.inf


def _best(errors: dict[str, float], tolerated: float) -> str | None:
    best = min(errors, key=errors.__getitem__)
    return best if errors[best] <= tolerated else None


def _unused(role: str) -> str:
    return f"{role} is derived, since the positions do not bear out its column in any unit"
