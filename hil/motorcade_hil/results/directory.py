"""Writes a run directory."""

import csv
import html
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import tomli_w

from motorcade import settings
from motorcade.errors import InputError
from motorcade_hil.results.headline import headline
from motorcade_hil.results.summary import Results
from motorcade_hil.scenario import Scenario

FILES = ("summary.json", "tasks.csv", "delivery.csv", "report.html", "resolved.toml")
LOGS = "logs"
TASK_COLUMNS = (
    *("task", "vehicle", "server", "submitted_s", "delay_s", "deadline_s", "outcome"),
    *("error", "size_bytes", "candidates", "attempts", "queue_s", "run_s", "cost"),
)
DELIVERY_COLUMNS = ("bin_lo_m", "bin_hi_m", "expected", "received")


def prepare(directory: Path, also: Iterable[str] = ()) -> Path:
    """Make the directory, and give the place for logs. Only an earlier run is written over."""
    logs = directory / LOGS
    mark = logs / ".motorcade"
    if not mark.exists():
        for name in (*FILES, LOGS, *also):
            if (directory / name).exists():
                raise InputError(f"{directory / name} is not from a run; choose another --out")
    logs.mkdir(parents=True, exist_ok=True)
    mark.touch()
    (directory / "summary.json").unlink(missing_ok=True)  # a run that is killed has no verdict
    for old in logs.glob("*.log"):
        old.unlink()
    return logs


def write(directory: Path, results: Results) -> None:
    """The summary comes last, so a directory that has one is whole."""
    (directory / "summary.json").unlink(missing_ok=True)
    resolved = _resolved(results.scenario)
    texts = {
        "tasks.csv": table(TASK_COLUMNS, _task_rows(results)),
        "delivery.csv": table(DELIVERY_COLUMNS, results.delivery),
        "resolved.toml": resolved,
        "report.html": _page(results, resolved),
        "summary.json": json.dumps(results.summary, indent=2) + "\n",
    }
    for name, text in texts.items():
        (directory / name).write_text(text, "utf-8")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which text stays text: a spreadsheet would run a name such as =1+1."""

    def cell(value: object) -> object:
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
            return f"'{value}"
        return round(value, 6) if isinstance(value, float) else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(map(cell, row) for row in rows)
    return text.getvalue()


def _task_rows(results: Results) -> Iterator[Sequence[object]]:
    for number, record in enumerate(results.tasks, 1):
        server, candidates, attempts, queue_s, run_s, cost = (
            getattr(record.outcome, name, None)
            for name in ("server", "candidates", "attempts", "queue_s", "run_s", "cost")
        )
        yield (
            *(number, record.vehicle, server, record.submitted_s, record.delay_s),
            *(record.deadline_s, record.verdict, "wrong" if record.wrong else record.error),
            *(record.size_bytes, candidates, attempts, queue_s, run_s, cost),
        )


def _resolved(scenario: Scenario) -> str:
    """Every key with the value that it had, less a broker's password."""
    resolved = settings.plain(scenario)
    url = urlsplit(scenario.fleet.broker)
    resolved["fleet"]["broker"] = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
    return tomli_w.dumps(resolved)


def _page(results: Results, resolved: str) -> str:
    def rows(pairs: Iterable[tuple[str, str]]) -> str:
        return "\n".join(
            f"<tr><th>{html.escape(name)}<td>{html.escape(text)}" for name, text in pairs
        )

    delivered = [
        (f"{low_m}-{high_m} m", f"{received / expected:.1%} of {expected:,}")
        for low_m, high_m, expected, received in results.delivery
        if expected
    ]
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Motorcade run</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 50rem; margin: 2rem auto; padding: 1rem }}
th {{ text-align: left; vertical-align: top; padding-right: 1.5rem }} pre {{ overflow: auto }}
</style>
<h1>{results.summary["verdict"].capitalize()}</h1>
<table>{rows(headline(results.summary))}</table>
<h2>Beacons delivered, by distance</h2>
<table>{rows(delivered)}</table>
<details><summary>The scenario, as Motorcade {results.summary["version"]} ran it</summary>
<pre>{html.escape(resolved)}</pre></details>
"""
