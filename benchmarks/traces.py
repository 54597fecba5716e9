"""Loading a sparse week of taxis against DuckDB's bare call, and the cost of a pose."""

import argparse
import tempfile
import time
from pathlib import Path

import duckdb

from motorcade_hil.traces import TraceSettings, load

FIXES_A_TAXI = 1500  # one every 400 s for a week, much as in T-Drive
TABLES = {
    "numbered, by taxi": ("taxi", "taxi, time"),
    "named, by time": ("'cab-' || taxi", "time, taxi"),
}


def write_week(path, rows, name, order):
    """One fix in a thousand is (0, 0), and as many lie 50 km off."""
    duckdb.execute(f"""
        COPY (
            SELECT {name} AS id, time,
                CASE WHEN fault = 0 THEN 0 ELSE round(116.4 + sin(i / 50) / 10, 5) END AS lon,
                CASE WHEN fault = 0 THEN 0
                    ELSE round(39.9 + cos(i / 70) / 10 + (fault = 1)::INT / 2, 5) END AS lat
            FROM (
                SELECT i, i // {FIXES_A_TAXI} + 1 AS taxi, hash(i) % 1000 AS fault,
                    TIMESTAMP '2008-02-02'
                        + to_seconds(i % {FIXES_A_TAXI} * 400 + taxi % 400) AS time
                FROM range({rows}) AS numbers(i)
            ) ORDER BY {order}
        ) TO '{path}'
    """)  # noqa: S608


def cpu_s(action):
    """The least of three."""
    times = []
    for _ in range(3):
        start = time.process_time()
        action()
        times.append(time.process_time() - start)
    return min(times)


def compare(label, path):
    settings = TraceSettings(path=path)
    bare_s = cpu_s(lambda: duckdb.read_csv(str(path)).fetchnumpy())
    print(f"  {label:<20}bare {bare_s:6.2f} s", end="")
    for what, duration_s in (("10-minute run", 600), ("whole week", None)):
        ours_s = cpu_s(lambda duration_s=duration_s: load(settings, duration_s, 1).poses(0))
        print(f"   {what} {ours_s:6.2f} s ({ours_s / bare_s:.2f}x)", end="", flush=True)
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[150_000, 15_000_000])
    for rows in parser.parse_known_args()[0].rows:
        print(f"CPU time to load {rows:,} rows; bare is duckdb.read_csv(path).fetchnumpy()")
        for label, (name, order) in TABLES.items():
            with tempfile.TemporaryDirectory() as scratch:
                path = Path(scratch, "week.csv")
                write_week(path, rows, name, order)
                compare(label, path)
    for vehicles in (100, 1000, 10_000):
        trace = load(TraceSettings(generate="grid", vehicles=vehicles), 20, 1)
        each_s = cpu_s(lambda trace=trace: [trace.poses(n / 10).x_m[0] for n in range(200)]) / 200
        print(f"poses() of {vehicles:>6,} vehicles: {each_s * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
