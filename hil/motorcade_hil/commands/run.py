"""`motorcade-hil run`."""

import argparse
import contextlib
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from motorcade_hil.fleet import Fleet


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenario", type=Path, metavar="SCENARIO", help="a TOML file")
    options(parser)


def options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: runs/NAME")
    parser.add_argument(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="table.key=VALUE",
        help="override a key of the scenario",
    )


def run(args: argparse.Namespace) -> int:
    from motorcade_hil.errors import InvalidRunError
    from motorcade_hil.fleet import Fleet
    from motorcade_hil.results import directory
    from motorcade_hil.results.headline import as_text
    from motorcade_hil.scenario import load_scenario

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    out = args.out or Path("runs", args.scenario.stem)
    fleet = Fleet(load_scenario(args.scenario, args.set))
    fleet.stage.logs = directory.prepare(out)
    print(f"starting {len(fleet.vehicles)} vehicles", file=sys.stderr)
    with contextlib.suppress(InvalidRunError), fleet:  # the summary says why it did not start
        fleet.run(_Progress())
    results = fleet.finish()
    directory.write(out, results)
    print(as_text(results.summary, ("written to", str(out))))
    return results.exit_status


class _Progress:
    """One line that is rewritten on a terminal; elsewhere, a line for each tenth of the run."""

    def __init__(self) -> None:
        self._tenths = 0

    def __call__(self, fleet: "Fleet") -> None:
        tenths = int(10 * fleet.now_s / fleet.duration_s)
        live = sys.stderr.isatty()
        if live or tenths > self._tenths:
            line = f"{fleet.now_s:.0f} of {fleet.duration_s:g} s, {fleet.tasks_done} tasks done"
            print(line, end="\r" if live and tenths < 10 else "\n", file=sys.stderr, flush=True)
        self._tenths = tenths
