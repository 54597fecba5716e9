"""From files of one layout to `Points`."""

import re
from pathlib import Path

import numpy as np

from motorcade.errors import InputError
from motorcade_hil.traces.points import DAY_S, Floats, Points
from motorcade_hil.traces.readers.degrees import steps
from motorcade_hil.traces.settings import TraceSettings
from motorcade_hil.traces.tables import meaning, size, spelling
from motorcade_hil.traces.tables.columns import Roles, find_roles
from motorcade_hil.traces.tables.layout import Layout
from motorcade_hil.traces.tables.query import Rows, Wanted, read_rows


def read_table(layout: Layout, files: dict[Path, str], settings: TraceSettings) -> Points:
    """`files` gives each the name of its vehicle, should the table have no column for that."""
    roles = find_roles(layout, settings)
    columns = roles.columns
    when = [columns[role] for role in ("date", "time") if role in columns]
    place = f"{layout.path}: {layout.label(columns['time'])}"
    stamps = [" ".join(row[n] for n in when) for row in layout.rows if row[columns["time"]]]
    readings = spelling.times(place, stamps, settings.time_format)
    wanted = _numbers(layout, roles)
    for key, reading in zip(("time", "other_time"), readings, strict=False):
        wanted[key] = (when, reading)

    if layout.separator is not None:
        size.check_text(list(files))
    rows = read_rows(layout, files, columns.get("id"), wanted)
    if "id" in columns and not roles.id_is_certain and _numbers_the_rows(rows):
        del columns["id"]
        rows = read_rows(layout, files, None, wanted)
    notes = [_described(layout, roles)]
    time_s = _day_or_month_first(place, rows, readings, notes)
    _check_readable(layout, rows, time_s, wanted)

    if not readings:
        time_s, dated = meaning.numeric_times_s(time_s, roles.units.get("time"), settings, notes)
    elif re.fullmatch(spelling.CLOCK, stamps[0], re.IGNORECASE):
        time_s, dated = meaning.across_midnight(time_s % DAY_S), False
    else:
        dated = True
    points = Points(
        rows.names,
        rows.vehicle,
        time_s,
        rows.values["first"],
        rows.values["second"],
        geographic=False,
        speed_mps=rows.values.get("speed"),
        heading_deg=rows.values.get("heading"),
        dated=dated,
        notes=notes,
    )
    if "id" not in columns:
        _check_one_vehicle_a_file(layout, points)
    return meaning.with_motion(meaning.placed(points, roles, layout.path, settings), roles)


def _numbers(layout: Layout, roles: Roles) -> Wanted:
    keys = ("time", "first", "second", "speed", "heading")
    columns = {key: roles.columns[key] for key in keys if key in roles.columns}
    comma = spelling.has_decimal_commas(layout, list(columns.values()))
    wanted: Wanted = {
        key: ([column], spelling.number(layout, column, decimal_comma=comma))
        for key, column in columns.items()
    }
    if "point" in roles.columns:
        for group, key in enumerate(("first", "second"), 1):
            wanted[key] = ([roles.columns["point"]], spelling.coordinate_of_point(group))
    return wanted


def _numbers_the_rows(rows: Rows) -> bool:
    """A column called `id` that never repeats, while time goes on, names no vehicle."""
    count = len(rows.vehicle)
    return len(rows.names) == count > 2 and len(np.unique(rows.values["time"])) > count / 2


def _day_or_month_first(
    place: str, rows: Rows, readings: list[spelling.Reading], notes: list[str]
) -> Floats:
    """The times, in whichever reading of a date such as 03/04/2024 suits every row."""
    if len(readings) < 2:
        return rows.values["time"]
    day_first, month_first = rows.values["time"], rows.values["other_time"]
    only_day_first = (np.isnan(month_first) & ~np.isnan(day_first)).any()
    only_month_first = (np.isnan(day_first) & ~np.isnan(month_first)).any()
    if only_day_first != only_month_first:
        return day_first if only_day_first else month_first
    choice = f'trace.time_format = "{readings[0].time_format}" or "{readings[1].time_format}"'
    shifts_s = (day_first - month_first)[np.isfinite(day_first - month_first)]
    if only_day_first or (len(shifts_s) and np.ptp(shifts_s) > 1):
        raise InputError(f"{place}: day and month may be either way round; set {choice}")
    notes.append(f"the day is taken to come first, which changes no interval; {choice} settles it")
    return day_first


def _check_readable(layout: Layout, rows: Rows, time_s: Floats, wanted: Wanted) -> None:
    """A few bad cells are dropped and counted. A column of them was misunderstood."""
    for key, values in (rows.values | {"time": time_s}).items():
        if key in ("time", "first", "second") and np.isnan(values).sum() >= 0.9 * len(values):
            column = wanted[key][0][-1]
            what, option = ("times", "time_format") if key == "time" else ("numbers", "columns")
            raise InputError(
                f"{layout.path}: {layout.label(column)} holds hardly any {what} that can be read "
                f"(the first is {layout.rows[0][column][:40]!r}); see trace.{option}"
            )


def _check_one_vehicle_a_file(layout: Layout, points: Points) -> None:
    sample, _ = steps(points)
    at_once = (np.diff(sample.time_s) == 0) & (np.diff(sample.vehicle) == 0)
    apart = (np.diff(sample.east) != 0) | (np.diff(sample.north) != 0)
    if np.count_nonzero(at_once & apart) > 0.3 * len(sample):
        raise InputError(
            f"{layout.path}: many rows give different positions for one time, but no column seems "
            "to name the vehicle; say which does with trace.columns.id, or give a finer time "
            "with trace.columns.time"
        )


def _described(layout: Layout, roles: Roles) -> str:
    def labels(*keys: str) -> str:
        return " and ".join(
            layout.label(roles.columns[key]) for key in keys if key in roles.columns
        )

    return (
        f"a table: vehicle from {labels('id') or 'the name of the file'}, "
        f"time from {labels('date', 'time')}, position from {labels('first', 'second', 'point')}"
    )
