"""Which column holds what: by the scenario's word, by its heading, or by its content."""

import re
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal

import msgspec

from motorcade.errors import InputError
from motorcade.settings import unknown
from motorcade_hil.traces.settings import TraceSettings
from motorcade_hil.traces.tables.layout import Layout
from motorcade_hil.traces.tables.spelling import CLOCK, DATE, POINT

Order = Literal["latlon", "lonlat", "xy"]

_VEHICLE = "vehicle|veh|taxi|cab|car|bus|truck|driver|device|unit|node|agent|object|user"
# Patterns for a heading's words run together, the most telling first.
HEADINGS = {
    "id": (
        rf"({_VEHICLE})(id|ref|no|nr|num|number|name)|vin|vid|plate|licen[cs]eplate|imei",
        rf"{_VEHICLE}|fahrzeug(id)?|.*vehicleid",
        r"(track|traj|trajectory)(id|no|num)?|tid|uid",
        r"id",
        r"trip(id)?|name|identifier",
    ),
    "time": (
        r"timestamp|datetime|globaltime|(unix|epoch|utc|gps)(time|timestamp)?|timesteptime",
        r"time|zeit|zeitstempel|uhrzeit|t|ts|stime|seconds|millis",
        r".*(timestamp|datetime).*|recordedat.*|.*time|time(utc|gmt|local|ofday)|timestep",
    ),
    "date": (r"date|datum|day",),
    "frame": (r"frame(id|no|num|number)?",),
    "lat": (r"lat|latitude|breite|breitengrad", r".*latitude.*|.*lat|lat(dd|wgs84)"),
    "lon": (
        r"lon|lng|long|longitude|l(ä|ae)nge|l(ä|ae)ngengrad",
        r".*longitude.*|.*(lon|lng|long)|lon(dd|wgs84)",
    ),
    "x": (
        r"x|globalx|easting",
        r"(pos|position|vehicle|local|utm|center)x|x(pos|center|coord)|east",
    ),
    "y": (
        r"y|globaly|northing",
        r"(pos|position|vehicle|local|utm|center)y|y(pos|center|coord)|north",
    ),
    "speed": (r"(vehicle|gps|ground)?speed|velocity|v?vel|spd|sog|geschwindigkeit",),
    "heading": (r"(vehicle|gps)?(heading|bearing|course|angle)|azimuth|cog|yaw|psi|direction",),
}
_UNIT = re.compile(
    r"s|secs?|seconds|ms|millis|milliseconds|us|ns|min|minutes|h|hours|m|met(er|re)s|km|ft|feet"
    r"|deg|degrees|rad|mps|kmh|kph|kmph|mph|kn|kts?|knots"
)
_NGSIM = ["Vehicle_ID", "Frame_ID", "", "Global_Time", "Local_X", "Local_Y", "Global_X", "Global_Y"]


@dataclass
class Roles:
    """Column numbers, from 0. The position is in `first` and `second`, or in `point`."""

    columns: dict[str, int] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    order: Order | None = None  # of the position; None leaves it to the values
    usual_order: tuple[Order, str] | None = None  # and why, if they cannot tell
    id_is_certain: bool = True


def find_roles(layout: Layout, settings: TraceSettings) -> Roles:
    named = {
        role: _column(layout, role, given)
        for role, given in msgspec.structs.asdict(settings.columns).items()
        if given is not None
    }
    names = layout.names or (_NGSIM + [""] * (layout.width - 8) if _is_ngsim(layout) else None)
    roles = _by_heading(layout, names, named) if names else _by_content(layout, named)
    columns = roles.columns
    pairs: list[tuple[str, str, Order]] = [("lat", "lon", "latlon"), ("x", "y", "xy")]
    if "x" in named or settings.crs:
        pairs.reverse()
    for first, second, order in pairs:
        if first in columns and second in columns and "first" not in columns:
            columns["first"], columns["second"] = columns[first], columns[second]
            # Degrees often go under the headings x and y.
            roles.order = order if order == "latlon" or "x" in roles.units else None
    if "first" not in columns:
        points = [n for n in range(layout.width) if _mostly(layout, n, POINT)]
        if not points:
            raise _missing(layout, "the position", 'lat = "NAME", lon = "NAME"')
        columns["point"] = points[0]
        roles.usual_order = _order_of_point(layout, points[0])
    elif names and roles.order is None:
        roles.usual_order = ("lonlat", "x is longitude")
    _settle_time(layout, columns, settings)
    return roles


def _settle_time(layout: Layout, columns: dict[str, int], settings: TraceSettings) -> None:
    if "time" not in columns and "date" in columns:
        columns["time"] = columns.pop("date")
    if "time" not in columns:
        if "frame" not in columns:
            raise _missing(layout, "the time", 'time = "NAME"')
        if settings.frame_rate_hz is None:
            raise InputError(f"{layout.path}: has frames but no times; set trace.frame_rate_hz")
    if "frame" in columns and settings.frame_rate_hz and settings.columns.time is None:
        columns["time"] = columns["frame"]
    if "date" in columns and not _mostly(layout, columns["time"], CLOCK):
        del columns["date"]


def _column(layout: Layout, role: str, given: str | int) -> int:
    names = [name.casefold() for name in layout.names or ()]
    if isinstance(given, str) and given.strip().casefold() in names:
        return names.index(given.strip().casefold())
    if isinstance(given, int) and given <= layout.width:
        return given - 1
    cause = (
        unknown("column", given, layout.names)
        if isinstance(given, str) and layout.names
        else f"expected a column's number, from 1 to {layout.width}"
    )
    raise InputError(f"{layout.path}: trace.columns.{role}: {cause}")


def _words(heading: str) -> tuple[str, str | None]:
    """A heading's words run together, and its unit: `Pos X [m]` gives `posx` and `m`."""
    name, *bracketed = re.split(r"[(\[]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower())
    words = re.findall(r"[^\W_]+", name.replace("/", "p"))
    unit = "".join(re.findall(r"[a-z]+", "".join(bracketed).replace("/", "p").replace("µ", "u")))
    if len(words) > 1 and _UNIT.fullmatch(words[-1]):
        unit = words.pop()
    return "".join(words), unit if _UNIT.fullmatch(unit) else None


def _by_heading(layout: Layout, names: list[str], named: dict[str, int]) -> Roles:
    headings = zip_longest(names, layout.units[: len(names)], fillvalue="")
    keys, units = zip(*(_words(f"{name} [{unit}]") for name, unit in headings), strict=True)
    roles = Roles(dict(named))
    for role, patterns in HEADINGS.items():
        for pattern in () if role in named else patterns:
            matches = [
                number
                for number, key in enumerate(keys)
                if re.fullmatch(pattern, key) and number not in roles.columns.values()
                if layout.values(number) or role in ("lat", "lon")
            ]
            rivals = {tuple(layout.values(number)) for number in matches}
            if len(rivals) > 1 and role in ("lat", "lon", "time") and pattern == patterns[-1]:
                options = " or ".join(map(layout.label, matches))
                raise InputError(
                    f"{layout.path}: the {role} may be {options}; say which with "
                    f"trace.columns.{role}"
                )
            if matches:
                roles.columns[role] = matches[0]
                break
    roles.units = {role: unit for role, n in roles.columns.items() if (unit := units[n])}
    if {"globaltime", "localx", "localy"} <= set(keys):  # NGSIM measures in feet
        roles.units.setdefault("x", "ft")
    roles.id_is_certain = "id" in named or keys[roles.columns.get("id", 0)] not in ("id", "name")
    return roles


def _by_content(layout: Layout, named: dict[str, int]) -> Roles:
    roles = Roles(dict(named), id_is_certain="id" in named)
    columns = roles.columns

    def free(pattern: str) -> list[int]:
        taken = columns.values()
        return [n for n in range(layout.width) if n not in taken and _mostly(layout, n, pattern)]

    if "time" not in columns:
        stamps, clocks = free(rf"(?:{DATE})[ T_].*\d:\d.*"), free(CLOCK)
        since_1970 = free(r"[12]\d{9}(\d{3}){0,3}([.,]\d+)?|(19|20)\d{12}")
        if len(stamps or clocks or since_1970) != 1:
            raise _missing(layout, "the time", "id = 1, time = 2, x = 3, y = 4")
        columns["time"] = (stamps or clocks or since_1970)[0]
    if dates := free(DATE):
        columns.setdefault("date", dates[0])
    if not columns.keys() & {"lat", "lon", "x", "y"}:
        for pattern in (r"[-+]?\d+[.,]\d{3,}", r"[-+]?\d+[.,]\d+", r"[-+]?[\d.,]+"):
            numbers = free(pattern)
            pairs = [n for n in numbers if n + 1 in numbers]
            if len(pairs) == 1 or (pairs and "{3,}" in pattern):
                columns["first"], columns["second"] = pairs[0], pairs[0] + 1
                break

    # The vehicle stands before the position. Of two such columns, one may number the rows.
    position = min((columns[k] for k in ("first", "lat", "lon", "x") if k in columns), default=1)
    leading = [n for n in free(".+") if n < position] or free(r"[^\W\d].*\d")
    repeating = [n for n in leading if len(set(layout.values(n))) < len(layout.rows)]
    if leading:
        columns.setdefault("id", (repeating or leading)[0])
    roles.usual_order = _public_layout(layout, columns)
    return roles


def _public_layout(layout: Layout, columns: dict[str, int]) -> tuple[Order, str] | None:
    """The order in a well-known data set that has no header, if this file bears its marks."""
    shape = (layout.separator, layout.width, columns.get("first"), columns["time"])
    if shape == (",", 4, 2, 1) and set(layout.values(0)) == {layout.path.name.split(".")[0]}:
        return "lonlat", "laid out like T-Drive (id, time, lon, lat, in a file named for the id)"
    if shape == (" ", 4, 0, 3) and set(layout.values(2)) <= {"0", "1"}:
        return "latlon", "laid out like cabspotting (lat, lon, occupied, Unix time)"
    if shape == (",", 7, 0, 6) and layout.skipped_lines == 6:
        return "latlon", "laid out like GeoLife (six lines, then lat, lon, ..., date, time)"
    return None


def _order_of_point(layout: Layout, column: int) -> tuple[Order, str] | None:
    """Well-known text puts longitude first, but the Rome taxi set does the opposite."""
    heading = layout.names[column] if layout.names else ""
    if re.search("wkt|geom", heading, re.IGNORECASE):
        return "lonlat", "well-known text puts longitude first"
    if layout.separator == ";" and column == 2 and not layout.names:
        return "latlon", "laid out like the Rome taxi set (id;time;POINT(lat lon))"
    return None


def _is_ngsim(layout: Layout) -> bool:
    """NGSIM's text files: 18 or 24 columns, three of them counts and then Unix milliseconds."""
    return layout.width in (18, 24) and all(
        _mostly(layout, column, pattern)
        for column, pattern in enumerate((r"\d+", r"\d+", r"\d+", r"1\d{12}"))
    )


def _mostly(layout: Layout, column: int, pattern: str) -> bool:
    values = layout.values(column)
    return (
        sum(bool(re.fullmatch(pattern, text, re.IGNORECASE)) for text in values) > len(values) / 2
    )


def _missing(layout: Layout, what: str, example: str) -> InputError:
    if not layout.names and "NAME" in example:
        example = "id = 1, time = 2, lat = 3, lon = 4"
    seen = ", ".join(layout.names or layout.rows[0])[:200]
    return InputError(
        f"{layout.path}: cannot tell which column holds {what} among: {seen}. "
        f"Say so with trace.columns, as in columns = {{{example}}}"
    )
