"""Tells the kind of a trace by its content, and hands it to the reader of that kind."""

import csv
from pathlib import Path

from motorcade_hil.traces.points import Collector, Points
from motorcade_hil.traces.readers import fcd
from motorcade_hil.traces.settings import TraceSettings


def read_path(path: Path, settings: TraceSettings) -> Points:
    if path.suffix != ".csv":
        return fcd.read(path, settings)
    found = Collector()
    with path.open() as file:
        for row in csv.DictReader(file):
            found.add(row["id"], float(row["time"]), float(row["x"]), float(row["y"]), None, None)
    return found.points(geographic=False)
