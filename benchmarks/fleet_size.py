"""The largest fleets of processes and of containers that keep lag under 10 ms at p99.

Every vehicle beacons ten times a second on one stretch of highway, where nearly all hear each
other, and one in ten submits a task every two seconds.
"""

import argparse
import os
import shutil
import sys
import time
from pathlib import Path

import psutil

from motorcade import settings
from motorcade.errors import MotorcadeError
from motorcade_hil.fleet import Fleet
from motorcade_hil.scenario import Scenario

LIMIT_S = 0.010
SIZES = {"process": [10, 25, 40, 50, 60, 75, 100], "container": [4, 8, 12, 16, 24, 32, 48]}


def family_cpu_s():
    """Of the broker, the agents and their workers; a container's processes are not among them."""
    return sum(sum(one.cpu_times()[:2]) for one in psutil.Process().children(recursive=True))


def measure(runtime, vehicles, args):
    """Prints a row, and says whether the fleet was carried."""
    groups = [{"share": 0.1, "cpu_ghz": 1.0, "tasks_per_s": 0.5}, {"cpu_ghz": [3.0, 5.0]}]
    table = {
        "duration_s": args.seconds,
        "trace": {"generate": "highway", "vehicles": vehicles},
        "fleet": {"runtime": runtime, "broker": args.broker, "group": groups},
    }
    scenario = settings.convert(Scenario, table, "benchmark", Path(), args.set)
    load, began_s = os.getloadavg()[0], time.monotonic()
    with Fleet(scenario) as fleet:
        start_s = time.monotonic() - began_s
        psutil.cpu_percent()
        own_s, family_s = time.process_time(), family_cpu_s()
        fleet.advance(args.seconds)
        busy, own_s = psutil.cpu_percent(), time.process_time() - own_s
        family_s = family_cpu_s() - family_s
        summary = fleet.finish().summary
    lag, tasks = summary["lag"], summary["tasks"]
    carried = lag["p99_s"] < LIMIT_S and summary["verdict"] == "passed" and not tasks["failed"]
    lags = (lag[f"{kind}_p99_s"] * 1000 for kind in ("clock", "frames", "broker"))
    print(
        f"{runtime:<10}{vehicles:>5}{''.join(f'{one:>8.1f}' for one in lags)}"
        f"{summary['beacons']['received'] / args.seconds:>9,.0f}"
        f"{tasks['failed']:>4}/{tasks['submitted']:<4}{own_s / args.seconds:>7.2f}"
        f"{family_s / args.seconds:>9.2f}{busy / 100 * os.cpu_count():>8.2f}"
        f"{start_s:>8.1f}{load:>6.1f}  {'yes' if carried else 'no'}",
        flush=True,
    )
    return carried


def largest(runtime, args):
    carried = 0
    for vehicles in args.sizes or SIZES[runtime]:
        if not measure(runtime, vehicles, args):
            break
        carried = vehicles
    return carried


def main(arguments=()):
    mosquitto = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtime", choices=SIZES, nargs="+", default=["process"])
    parser.add_argument("--sizes", type=int, nargs="+", help="tried in turn, until one fails")
    parser.add_argument("--seconds", type=float, default=10.0)
    parser.add_argument("--broker", default="mosquitto" if mosquitto else "embedded")
    parser.add_argument("--set", nargs="+", default=[], metavar="table.key=VALUE")
    args = parser.parse_args(arguments)
    print(f"{os.cpu_count()} cores, {args.broker} broker; lag at p99 in ms, CPU in cores")
    print(
        "runtime    size   clock  frames  broker  heard/s  failed harness children machine"
        " start_s  load  carried"
    )
    for runtime in args.runtime:
        try:
            print(f"largest {runtime} fleet: {largest(runtime, args)}")
        except MotorcadeError as error:
            print(f"{runtime}: not measured: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
