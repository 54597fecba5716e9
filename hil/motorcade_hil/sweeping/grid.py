"""Turns `--vary` arguments into the scenario of each run."""

import glob
import hashlib
import itertools
import json
import math
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from msgspec import structs

from motorcade import settings
from motorcade.errors import InputError
from motorcade.offload.policies import make_policy
from motorcade_hil.comparing.contenders import SEED
from motorcade_hil.scenario import Scenario, load_scenario
from motorcade_hil.traces.readers.kinds import files_of

MAX_RUNS = 100_000
_PIECE = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|.""", re.DOTALL)  # a quoted text, or a character


@dataclass(frozen=True)
class Cell:
    """One run. Its key is the same for as long as its result would be."""

    values: tuple[str, ...]
    scenario: Scenario
    key: str
    label: str


def parse_axes(texts: Sequence[str]) -> dict[str, list[str]]:
    """`table.key=A,B,C`. A comma within brackets, braces or quotes belongs to its value."""
    axes: dict[str, list[str]] = {}
    for text in texts:
        key, _, rest = (part.strip() for part in text.partition("="))
        values, depth = [""], 0
        for piece in _PIECE.findall(rest):
            depth += (piece in "[{") - (piece in "]}")
            if piece == "," and not depth:
                values.append("")
            else:
                values[-1] += piece
        values = [value.strip() for value in values]
        key = key.lower().replace("-", "_")
        if not (key and all(values)) or depth:
            raise InputError(f"--vary {text}: expected table.key=VALUE,VALUE,...")
        if key == "seed":
            raise InputError(f"--vary {text}: seeds are chosen by --seeds and --first-seed")
        if key in axes or len(set(values)) < len(values):
            raise InputError(f"--vary {text}: {key if key in axes else 'a value'} is given twice")
        axes[key] = values
    return axes


def plan(path: Path, axes: dict[str, list[str]], shared: Sequence[str], seeds: range) -> list[Cell]:
    """Every run's scenario, so that a mistake shows before any time is spent."""
    if (count := math.prod(map(len, axes.values())) * len(seeds)) > MAX_RUNS:
        raise InputError(f"--vary and --seeds make {count:,} runs, and the most is {MAX_RUNS:,}")
    release, stamp, find = version("motorcade"), cache(_stamp), cache(files_of)

    @cache
    def load(*overrides: str) -> Scenario:
        scenario = load_scenario(path, overrides)
        if scenario.fleet.runtime != "sim":
            raise InputError(f"{path}: a sweep runs in virtual time; add --set fleet.runtime=sim")
        if scenario.trace.path is not None:
            find(scenario.trace.path)
        make_policy(scenario.offload, random.Random(0))
        return scenario

    cells = []
    for values, seed in itertools.product(itertools.product(*axes.values()), seeds):
        own = [f"{key}={value}" for key, value in zip(axes, values, strict=True)]
        label = " ".join([*own, f"seed={seed}"])
        try:
            scenario = load(*(one.replace(SEED, str(seed)) for one in (*shared, *own)))
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
        scenario = structs.replace(scenario, seed=seed)
        table = settings.plain(scenario)
        inputs = json.dumps([release, table, [stamp(name) for name in _paths(table)]], default=str)
        cells.append(
            Cell(values, scenario, hashlib.sha256(inputs.encode()).hexdigest()[:24], label)
        )
    return cells


def _paths(value: object) -> Iterator[str]:
    """A loaded scenario's paths are all absolute."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths(item)
    elif isinstance(value, str) and value.startswith("/"):
        yield re.sub(r"(?<=\.py):.*", "", value)


def _stamp(name: str) -> list[tuple[int, int]]:
    """Changes when the file does, or any file of the folder or the pattern."""
    path = Path(name)
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    if not path.exists():
        files = sorted(map(Path, glob.iglob(name, recursive=True)))  # noqa: PTH207
    return [(one.stat().st_size, one.stat().st_mtime_ns) for one in files if one.is_file()]
