"""One run of a sweep, wherever it runs, and the file in which its result waits."""

from collections.abc import Iterator
from typing import Any

from motorcade.errors import MotorcadeError
from motorcade.runtime.stored import Record
from motorcade_hil.fleet import Fleet
from motorcade_hil.sweeping.grid import Cell

PARTS = ("tasks", "beacons", "radio", "committee", "learning")


class Measured(Record, frozen=True, tag="motorcade-sweep-run/1"):
    """Nothing in it depends on the machine or the clock."""

    version: str
    verdict: str
    figures: dict[str, int | float | None]
    failures: list[str]


def measure(cell: Cell) -> Measured:
    try:
        with Fleet(cell.scenario) as fleet:
            results = fleet.run()
    except MotorcadeError as error:
        error.args = (f"{cell.label}: {error}",)
        raise
    summary = results.summary
    figures = dict(_numbers({key: summary[key] for key in ("vehicles", *PARTS) if key in summary}))
    if accuracy := summary.get("learning", {}).get("accuracy"):
        figures["learning.accuracy"] = accuracy[-1]
    return Measured(summary["version"], summary["verdict"], figures, results.failures)


def _numbers(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, int | float | None]]:
    for key, value in table.items():
        if isinstance(value, dict) and key != "payouts":  # that would be a column a vehicle
            yield from _numbers(value, f"{prefix}{key}.")
        elif isinstance(value, int | float | None):
            yield f"{prefix}{key}", int(value) if isinstance(value, bool) else value
