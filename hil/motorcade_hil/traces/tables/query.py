"""Has DuckDB read the wanted columns of whole files into arrays."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np

from motorcade.errors import InputError
from motorcade_hil.traces.points import MAX_POINTS, Floats, Indices
from motorcade_hil.traces.readers.files import is_gzipped, natural_order
from motorcade_hil.traces.tables.layout import BLANKS, SAMPLE_LINES, Layout
from motorcade_hil.traces.tables.spelling import Reading, literal

Wanted = dict[str, tuple[list[int], Reading]]  # several columns are read as one, with a space


@dataclass(frozen=True)
class Rows:
    """Every row that is not blank. One that names no vehicle has NaN for its values."""

    names: list[str]
    vehicle: Indices
    values: dict[str, Floats]


def parquet_layout(path: Path) -> Layout:
    with _database(path) as database:
        sample = database.execute(
            f"SELECT COLUMNS(*)::VARCHAR FROM read_parquet({_listed([path])}) LIMIT {SAMPLE_LINES}"
        )
        names = [column[0] for column in sample.description]
        rows = [[cell or "" for cell in row] for row in sample.fetchall()]
    if not rows:
        raise InputError(f"{path}: has no rows")
    return Layout(path, names, rows)


def read_rows(
    layout: Layout, files: dict[Path, str], id_column: int | None, wanted: Wanted
) -> Rows:
    """`files` gives each the name of its vehicle, for want of an `id_column`."""
    with _database(layout.path) as database:
        try:
            _stage(database, layout, list(files), id_column, wanted, strict=True)
        except (duckdb.ConversionException, duckdb.InvalidInputException) as error:
            if "unterminated quote" in str(error) and not re.search(r'" +[,;\t]', str(error)):
                raise
            _stage(database, layout, list(files), id_column, wanted, strict=False)

        database.execute("CREATE TYPE label AS ENUM (SELECT DISTINCT id FROM staged)")
        labels = [
            row[0] for row in database.sql("SELECT unnest(enum_range(NULL::label))").fetchall()
        ]
        filled = ", ".join(f"coalesce({key}, 'nan') AS {key}" for key in wanted)
        arrays = database.execute(f"SELECT enum_code(id::label) AS id, {filled} FROM staged")
        values = {key: np.asarray(array) for key, array in arrays.fetchnumpy().items()}

    if len(values["id"]) > MAX_POINTS:
        raise InputError(f"{layout.path}: more than {MAX_POINTS:,} rows; split the trace")
    labels = [label.strip() if id_column is not None else files[Path(label)] for label in labels]
    names = sorted(set(labels) - {""}, key=natural_order)
    numbers = {name: number for number, name in enumerate(names)}
    vehicle = np.array([numbers.get(label, -1) for label in labels], np.int32)[values.pop("id")]
    if "" in labels:
        for array in values.values():
            array[vehicle < 0] = np.nan
        vehicle[vehicle < 0] = 0
    return Rows(names, vehicle, values)


def _stage(
    database: duckdb.DuckDBPyConnection,
    layout: Layout,
    paths: list[Path],
    id_column: int | None,
    wanted: Wanted,
    *,
    strict: bool,
) -> None:
    """Fill the table `staged`. The strict way is faster, and fails at the first odd cell."""
    types = dict.fromkeys(range(layout.width), "VARCHAR")
    for columns, reading in wanted.values():
        if strict and reading.native_type and len(columns) == 1 and columns[0] != id_column:
            types[columns[0]] = reading.native_type

    def cell(columns: list[int]) -> str:
        return "(" + " || ' ' || ".join(f"c{column}" for column in columns) + ")"

    name = "filename" if id_column is None else f"coalesce(c{id_column}::VARCHAR, '')"
    values = ", ".join(
        f"({reading.of(cell(columns))})::DOUBLE AS {key}"
        for key, (columns, reading) in wanted.items()
    )
    used = sorted({column for columns, _ in wanted.values() for column in columns})
    filled = " OR ".join(
        f"c{n} IS NOT NULL" if strict else f"trim(c{n}::VARCHAR) <> ''" for n in used
    )
    database.execute(
        f"CREATE TABLE staged AS SELECT {name} AS id, {values} "
        f"FROM {_source(layout, paths, types, strict=strict)} WHERE {filled} LIMIT {MAX_POINTS + 1}"
    )


def _source(layout: Layout, paths: list[Path], types: dict[int, str], *, strict: bool) -> str:
    """A table with the columns c0, c1, ... and filename."""
    files = f"{_listed(paths)}, filename = 'source file', hive_partitioning = false"
    if layout.separator is None:
        cells = ['"' + name.replace('"', '""') + '"' for name in layout.names or ()]
        table = f"read_parquet({files})"
    else:
        lined_up = layout.separator == BLANKS
        columns = {f"c{n}": kind for n, kind in ({0: "VARCHAR"} if lined_up else types).items()}
        cells = list(columns)
        if lined_up:
            cells = [f"regexp_extract_all(c0, '\\S+')[{n + 1}]" for n in types]
        # DuckDB cannot pad short rows in parallel where a quoted cell may hold a line break.
        separator, quote = ("\x1f", "") if lined_up else (layout.separator, '"')
        table = (
            f"read_csv({files}, auto_detect = false, header = false, columns = {columns}, "
            f"skip = {layout.skipped_lines}, delim = '{separator}', quote = '{quote}', "
            f"escape = '{quote}', strict_mode = {strict}, null_padding = {not strict}, "
            f"parallel = {strict or not layout.quoted}, compression = '{'gzip' if is_gzipped(paths[0]) else 'none'}')"
        )
    named = ", ".join(f"{cell} AS c{n}" for n, cell in enumerate(cells))
    return f'(SELECT {named}, "source file" AS filename FROM {table})'


def _listed(paths: list[Path]) -> str:
    return "[" + ", ".join(literal(glob.escape(str(path))) for path in paths) + "]"


@contextmanager
def _database(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """One in memory that fetches no extension and writes no file."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        with duckdb.connect(config={**offline, "temp_directory": ""}) as database:
            database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield database
    except duckdb.Error as error:
        text = str(error)
        if found := re.search(r"^  file = (.*)", text, re.MULTILINE):
            path = Path(found[1])
        cause = text.partition("Error: ")[2].split("\n")[0][:300]
        if line := re.match(r"CSV Error on Line: (\d+)", cause):
            advice = re.split(r"\n+Possible", text)[0].strip().split("\n")[-1][:200]
            cause = f"line {line[1]}: {advice}"
        raise InputError(f"{path}: {cause}") from None
