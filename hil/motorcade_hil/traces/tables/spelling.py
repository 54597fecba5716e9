"""How a column spells its numbers and times, and the SQL that reads them."""

import re
from collections import Counter
from dataclasses import dataclass

from motorcade.errors import InputError
from motorcade_hil.traces.tables.layout import Layout

POINT = r"(?:SRID=\d+;)?POINT\s*Z?\s*\(\s*([^\s,]+)[\s,]+([^\s,)]+).*"
CLOCK = r"\d{1,3}:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M)?Z?"
DATE = r"\d{1,4}[-/.]\w{1,9}[-/.]\d{1,4}"
NUMBER = r"[-+\u2212]?[\d.,' \u00a0\u202f]+([eE][-+]?\d+)?"

# A date's shape, and the strptime formats that it may mean. ~ is its separator, and Y its year.
_DATES = (
    (r"\d{4}([-/.])\d\d?\1\d\d?", ["%Y~%m~%d"]),
    (r"\d\d?(\.)\d\d?\.(?P<year>\d{4}|\d\d)", ["%d~%m~Y"]),
    (r"\d\d?([-/])\d\d?\1(?P<year>\d{4}|\d\d)", ["%d~%m~Y", "%m~%d~Y"]),
    (r"\d\d?([-/ ])[a-z]{3}\1(?P<year>\d{4}|\d\d)", ["%d~%b~Y"]),
    (r"\d\d?( )[a-z]{4,} \d{4}", ["%d %B %Y"]),
    (r"[a-z]{3}( )\d\d?, \d{4}", ["%b %d, %Y"]),
    (r"[a-z]{4,}( )\d\d?, \d{4}", ["%B %d, %Y"]),
    (r"[a-z]{3}, \d\d?( )[a-z]{3} \d{4}", ["%a, %d %b %Y"]),
    (r"(?:19|20)\d\d[01]\d[0-3]\d()(?=[T_ ]|\d{6}$)", ["%Y%m%d"]),
)
_ISO = "epoch(TRY_CAST({} AS TIMESTAMPTZ))"
_CLOCKS = ("%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S,%f", "%H:%M", "%H%M%S", "%H.%M.%S")
_CLOCKS_12 = ("%I:%M:%S %p", "%I:%M:%S.%f %p", "%I:%M %p", "%I:%M:%S%p", "%I:%M%p")


@dataclass(frozen=True)
class Reading:
    """SQL for a cell, which stands in it as `{}`. NULL is for a cell that cannot be read."""

    sql: str
    native_type: str | None = None  # one that DuckDB's CSV parser can give at once, faster
    native_sql: str = "{}"
    time_format: str | None = None

    def of(self, cell: str, *, native: bool) -> str:
        return (self.native_sql if native else self.sql).replace("{}", cell, 1)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _grouped(text: str) -> bool:
    """Whether the marks in a number may be those of thousands."""
    return bool(re.fullmatch(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*", text))


def has_decimal_commas(layout: Layout, columns: list[int]) -> bool:
    """Judged by the cells whose mark cannot be one of thousands."""
    cells = [text for n in columns for text in layout.values(n) if re.fullmatch(NUMBER, text)]
    votes = Counter(
        mark[1]
        for text in cells
        if (mark := re.search(r"([.,])\d+(?:[eE].*)?$", text)) and not _grouped(text)
    )
    if votes:
        return votes[","] > votes["."]
    return any(text.count(",") == 1 for text in cells) and not any(
        text.count(",") > 1 for text in cells
    )


def number(layout: Layout, column: int, *, decimal_comma: bool) -> Reading:
    values = [text for text in layout.values(column) if re.fullmatch(NUMBER, text)]
    if not decimal_comma and not re.search(r"[,' \u00a0\u202f\u2212]", "".join(values)):
        return Reading("TRY_CAST({} AS DOUBLE)", "DOUBLE")
    # translate() drops the characters that it is given no counterpart for.
    marks = ",\u2212." if decimal_comma else ".\u2212,"
    if decimal_comma and any("." in text and not _grouped(text.split(",")[0]) for text in values):
        marks = ",\u2212"  # this column was left with decimal points
    return Reading(f"TRY_CAST(translate({{}}, '{marks}'' \u00a0\u202f', '.-') AS DOUBLE)")


def coordinate_of_point(which: int) -> Reading:
    """The first or second number of `POINT(1.5 2.5)`."""
    return Reading(
        f"TRY_CAST(regexp_extract({{}}::VARCHAR, '{POINT}', {which}, 'i') AS DOUBLE)",
        "VARCHAR",
        f"replace(split_part({{}}, '(', 2), ')', '').split_part(' ', {which})",
    )


def times(path_and_column: str, values: list[str], time_format: str | None) -> list[Reading]:
    """Ways to read text as seconds: two if day and month may be either way, none for numbers."""
    if time_format:
        return [_parsed([time_format], time_format)]
    for text in values[:20]:
        if re.fullmatch(CLOCK, text, re.IGNORECASE):
            return [_parsed([*_CLOCKS, *_CLOCKS_12, "%H:%M:%SZ"], None)]
        if re.fullmatch(r"\d{4}-\d\d-\d\d([ T][\d:.]+(Z| UTC|[-+][\d:]+)?)?", text) and not any(
            re.search(r"\d ?[AP]M|,", other, re.IGNORECASE) for other in values
        ):
            if all(re.fullmatch(r"[\d-]{10} [\d:]{8}", other) for other in values):
                return [Reading(_ISO, "TIMESTAMP", "epoch({})")]
            return [Reading(_ISO, "TIMESTAMPTZ", "epoch({})")]
        for shape, formats in _DATES:
            if date := re.match(shape, text, re.IGNORECASE):
                year = "%y" if len(date.groupdict().get("year", "")) == 2 else "%Y"
                joint = re.split(r"\d", text[date.end() :])[0] if text[date.end() :] else " "
                days = [form.replace("~Y", f"~{year}").replace("~", date[1]) for form in formats]
                return [_dated(day, joint) for day in days]
        if re.fullmatch(NUMBER, text):
            return []
    raise InputError(
        f"{path_and_column}: cannot read {values[0] if values else ''!r} as a time; "
        'give its spelling in trace.time_format, as in "%d/%m/%Y %H:%M:%S"'
    )


def _dated(day: str, joint: str) -> Reading:
    joint = joint.replace("%", "%%")
    zones = ("", "%z", " %z", "Z", " UTC", " GMT")
    formats = [f"{day}{joint}{clock}{zone}" for zone in zones for clock in (*_CLOCKS, *_CLOCKS_12)]
    return _parsed([*formats, day], formats[0])


def _parsed(formats: list[str], time_format: str | None) -> Reading:
    listed = ", ".join(map(literal, formats))
    sql = f"epoch(try_strptime(trim({{}}::VARCHAR), [{listed}]))"
    return Reading(sql, time_format=time_format)
