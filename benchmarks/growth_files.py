"""How each command that reads or writes files grows: python -m benchmarks.growth_files [WORD ...]

Words choose the rows whose names hold one of them.
"""

import json
import random
import sys

from benchmarks import growth
from benchmarks import made_up_files as made
from motorcade_hil.traces import TraceSettings, load
from tests.support.processes import command
from tests.support.scenarios import write_scenario

ROWS, POINTS, EPOCHS, FRAMES = 300_000, 50_000, 18_000, 100_000


def inspect(write, name):
    return lambda size, folder: ["motorcade-hil", "inspect", write(size, folder / name)]


def read_gnss(size, folder):
    return ["motorcade", "read", "--json", "--gnss", made.nmea(size, folder / "drive.nmea")]


def read_can(kind, name):
    def prepare(size, folder):
        (dbc := folder / "car.dbc").write_text(made.DBC)
        how = ["--dbc", dbc, "--signal", "speed=SPEED.SPEED"] if kind == "dbc" else [f"--{kind}"]
        return [
            "motorcade",
            "read",
            "--json",
            "--can",
            made.can_log(size, folder / name, kind),
            *how,
        ]

    return prepare


def convoy(size, folder):
    settings = TraceSettings(path=made.table(2000 * 500, folder / "town.csv"), vehicles=size)
    return lambda: load(settings, 60, 1)


def scenario(folder):
    return write_scenario(folder, tasks_per_s=2, duration_s=3, seed=random.randrange(10**6))


def report(size, folder):
    """A short run, with its tasks repeated."""
    out = folder / "run"
    command("motorcade-hil", "run", scenario(folder), "--out", out).check_returncode()
    header, *rows = (out / "tasks.csv").read_text().splitlines()
    cells = [row.split(",") for row in rows]
    rows = (
        ",".join([str(n), *one[1:3], str(n / 100), *one[4:]])
        for n, one in enumerate(random.choices(cells, k=size))
    )
    (out / "tasks.csv").write_text("\n".join([header, *rows]))
    summary = json.loads((out / "summary.json").read_text())
    summary["tasks"]["submitted"] = size
    (out / "summary.json").write_text(json.dumps(summary))
    return ["motorcade-hil", "report", out]


def import_day(vehicles, seconds, folder):
    recordings = made.recordings(vehicles, seconds, folder / "recordings")
    return ["motorcade-hil", "import", recordings, "--out", folder / "day"]


def batch(name, *options):
    def prepare(size, folder):
        sizes = ("--seeds", size // 2, "--jobs", 1, "--out", folder / "out")
        return ["motorcade-hil", name, scenario(folder), *options, *sizes]

    return prepare


# Each with its unit, its small and its usual size, and what prepares it.
JOBS = {
    "inspect CSV": ("rows", 10, ROWS, inspect(made.table, "a.csv")),
    "inspect gzipped CSV": ("rows", 10, ROWS, inspect(made.table, "a.csv.gz")),
    "inspect Parquet": ("rows", 10, ROWS, inspect(made.table, "a.parquet")),
    "inspect a folder of CSV": ("files", 2, 200, inspect(made.tables, "a.csv")),
    "inspect a folder of Parquet": ("files", 2, 50, inspect(made.tables, "a.parquet")),
    "inspect FCD": ("points", 10, POINTS, inspect(made.fcd, "a.xml")),
    "inspect ns-2": ("orders", 10, POINTS, inspect(made.ns2, "a.tcl")),
    "inspect GPX": ("points", 10, EPOCHS, inspect(made.gpx, "a.gpx")),
    "inspect NMEA": ("epochs", 10, EPOCHS, inspect(made.nmea, "a.nmea")),
    "load, picking among 2,000": ("vehicles", 2, 20, convoy),
    "read NMEA": ("epochs", 10, EPOCHS, read_gnss),
    "read candump with a DBC": ("frames", 20, FRAMES, read_can("dbc", "a.log")),
    "read gzipped candump, OBD": ("frames", 20, FRAMES, read_can("obd", "a.log.gz")),
    "read candump, J1939": ("frames", 20, FRAMES, read_can("j1939", "a.log")),
    "read BLF, J1939": ("frames", 20, FRAMES // 2, read_can("j1939", "a.blf")),
    "read ASC, OBD": ("frames", 20, FRAMES // 2, read_can("obd", "a.asc")),
    "report": ("tasks", 10, 20_000, report),
    "import 5 vehicles": ("seconds", 2, 200, lambda size, folder: import_day(5, size, folder)),
    "import half a minute": ("vehicles", 5, 20, lambda size, folder: import_day(size, 30, folder)),
    "compare": ("runs", 2, 10, batch("compare", "--policy", "adaptive")),
    "sweep": ("runs", 2, 10, batch("sweep", "--vary", "radio.tx_dbm=10,20")),
}


def main():
    growth.heading()
    for job, (unit, small, usual, prepare) in JOBS.items():
        if any(word in job for word in sys.argv[1:] or [""]):
            growth.row(job, unit, (small, usual, 10 * usual), prepare)


if __name__ == "__main__":
    main()
