"""Runs every contender on every seed, on all cores, and writes the results."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from motorcade.errors import InputError
from motorcade.runtime.stored import write_atomically
from motorcade_hil import parallel
from motorcade_hil.board import ORACLE
from motorcade_hil.comparing import table
from motorcade_hil.comparing.contenders import Contender
from motorcade_hil.comparing.measuring import FORMAT, measure
from motorcade_hil.results import spreadsheet
from motorcade_hil.scenario import Scenario

SUMMARY, BY_SEED, DECISIONS = "comparison.json", "seeds.csv", "decisions"
_MARK = ".motorcade-comparison"


@dataclass(frozen=True)
class Comparison:
    """For each contender's label, its figures in the order of `seeds`."""

    seeds: Sequence[int]
    runs: dict[str, list[table.Figures]]
    failures: list[str]


def plan(
    path: Path, contenders: Sequence[Contender], shared: Sequence[str], seeds: Sequence[int]
) -> dict[tuple[str, int], Scenario]:
    """Every run's scenario, so that a mistake shows before any time is spent."""
    labels = [contender.label for contender in contenders]
    if twice := next((label for label in labels if labels.count(label) > 1), None):
        raise InputError(f"--policy {twice} is given twice")
    runs = {
        (one.label, seed): one.scenario(path, shared, seed) for seed in seeds for one in contenders
    }
    for scenario in runs.values():
        if scenario.trace.path is not None:
            scenario.trace.path.stat()
        if not (scenario.tasks.recorded or any(one.tasks_per_s for one in scenario.fleet.group)):
            raise InputError(f"{path}: no [[fleet.group]] has tasks_per_s, so nothing is offloaded")
    return runs


def prepare(out: Path) -> None:
    """Only an earlier comparison is written over."""
    for name in (SUMMARY, BY_SEED, DECISIONS):
        if (out / name).exists() and not (out / _MARK).exists():
            raise InputError(f"{out / name} is not from a comparison; choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARK).touch()
    for old in (out / SUMMARY, out / BY_SEED, *out.glob(f"{DECISIONS}/*.jsonl.gz")):
        old.unlink(missing_ok=True)


def compare(
    runs: dict[tuple[str, int], Scenario],
    jobs: int,
    decisions: Path | None = None,
    on_run: Callable[[int], None] = lambda _done: None,
) -> Comparison:
    labels = list(dict.fromkeys(label for label, _ in runs))
    seeds = list(dict.fromkeys(seed for _, seed in runs))
    files = [
        decisions and decisions / f"policy{labels.index(label) + 1}-seed{seed}.jsonl.gz"
        for label, seed in runs
    ]
    if decisions is not None:
        decisions.mkdir(exist_ok=True)
    work = [partial(measure, *pair) for pair in zip(runs.values(), files, strict=True)]
    results = parallel.in_order(work, jobs, on_run)
    measured = dict(zip(runs, results, strict=True))
    oracle = next((one for one in labels if runs[one, seeds[0]].offload.policy == ORACLE), None)
    figures = {label: [measured[label, seed].figures for seed in seeds] for label in labels}
    failures = (f"{label}: {text}" for (label, _), one in measured.items() for text in one.failures)
    return Comparison(seeds, table.with_differences(figures, oracle), list(dict.fromkeys(failures)))


def write(out: Path, comparison: Comparison, command: Sequence[str]) -> None:
    keys = list(next(iter(comparison.runs.values()))[0])
    rows = (
        (label, seed, *(figures[key] for key in keys))
        for label, seeds in comparison.runs.items()
        for seed, figures in zip(comparison.seeds, seeds, strict=True)
    )
    write_atomically(out / BY_SEED, spreadsheet.table(("policy", "seed", *keys), rows).encode())

    def described(seeds: list[table.Figures], key: str) -> dict[str, float | None] | None:
        found = table.estimate(figures[key] for figures in seeds)
        return found and {"mean": found[0], "ci95": found[1]}

    summary = {
        "format": FORMAT,
        "version": version("motorcade"),
        "arguments": list(command),
        "seeds": list(comparison.seeds),
        "policies": {
            label: {key: described(seeds, key) for key in keys}
            for label, seeds in comparison.runs.items()
        },
        "failures": comparison.failures,
    }
    write_atomically(out / SUMMARY, json.dumps(summary, indent=2).encode() + b"\n")
