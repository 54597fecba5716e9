"""Writes a run directory."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import tomli_w

from motorcade import settings
from motorcade.errors import InputError
from motorcade.runtime.stored import write_atomically
from motorcade_hil.report.page import write_report
from motorcade_hil.results.spreadsheet import table
from motorcade_hil.results.summary import Results
from motorcade_hil.results.timeline import Timeline
from motorcade_hil.scenario import Scenario

FILES = (
    *("summary.json", "tasks.csv", "delivery.csv"),
    *("timeline.json", "report.html", "resolved.toml"),
)
LOGS = "logs"
LEDGERS = "ledgers"
OF_OUTCOME = ("candidates", "attempts", "queue_s", "run_s", "cost", "upload_s", "return_s")
TASK_COLUMNS = (
    *("task", "vehicle", "server", "submitted_s", "delay_s", "deadline_s", "outcome"),
    *("error", "size_bytes", *OF_OUTCOME, "ideal_s"),
)
DELIVERY_COLUMNS = ("bin_lo_m", "bin_hi_m", "expected", "received")


def prepare(directory: Path, also: Sequence[str] = ()) -> Path:
    """Make the directory, and give the place for logs. Only an earlier run is written over.

    `also` is what some runs leave besides; its first name shows that the earlier one did.
    """
    logs = directory / LOGS
    mark = logs / ".motorcade"
    foreign = [*FILES, LOGS, LEDGERS, *also]
    if mark.exists():
        foreign = [name for name in also if not (directory / also[0]).exists()]
    for name in foreign:
        if (directory / name).exists():
            raise InputError(f"{directory / name} is not from a run; choose another --out")
    logs.mkdir(parents=True, exist_ok=True)
    mark.touch()
    for verdict in ("summary.json", "report.html"):  # a run that is killed has none
        (directory / verdict).unlink(missing_ok=True)
    for old in (*logs.glob("*.log"), *directory.glob(f"{LEDGERS}/*.sqlite")):
        old.unlink()
    return logs


def write(directory: Path, results: Results) -> None:
    """A directory that has a summary is whole: the report is then made from it."""
    (directory / "summary.json").unlink(missing_ok=True)
    if results.ledgers:
        (directory / LEDGERS).mkdir(exist_ok=True)
    contents = {
        **{f"{LEDGERS}/{name}": ledger for name, ledger in results.ledgers.items()},
        "tasks.csv": table(TASK_COLUMNS, _task_rows(results)).encode(),
        "delivery.csv": table(DELIVERY_COLUMNS, results.delivery).encode(),
        "timeline.json": msgspec.json.encode(results.timeline or Timeline([], [], [], [])),
        "resolved.toml": _resolved(results.scenario).encode(),
        "summary.json": json.dumps(results.summary, indent=2).encode() + b"\n",
    }
    for name, content in contents.items():
        write_atomically(directory / name, content)
    write_report([directory], directory / "report.html")


def _task_rows(results: Results) -> Iterator[Sequence[object]]:
    for number, record in enumerate(results.tasks, 1):
        server, *figures = (getattr(record.outcome, name, None) for name in ("server", *OF_OUTCOME))
        yield (
            *(number, record.vehicle, server, record.submitted_s, record.delay_s),
            *(record.deadline_s, record.verdict, "wrong" if record.wrong else record.error),
            *(record.size_bytes, *figures, record.ideal_s),
        )


def _resolved(scenario: Scenario) -> str:
    """Every key with the value that it had, less a broker's password."""
    resolved = settings.plain(scenario)
    resolved["fleet"]["broker"] = re.sub(r"//[^/]*@", "//", scenario.fleet.broker)
    return tomli_w.dumps(resolved)
