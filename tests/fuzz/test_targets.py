"""Each fuzzing target on its seeds and on seeded changes to them, and briefly under atheris."""

import importlib
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.targets import NAMES
from tests.support.processes import command

edits = st.lists(
    st.tuples(st.integers(0, 4095), st.integers(0, 3), st.binary(max_size=4)), max_size=3
)


@pytest.mark.parametrize("name", NAMES)
def test_no_small_change_to_a_sound_input_raises(name):
    target = importlib.import_module(f"tests.fuzz.targets.{name}")
    seeds = list(target.seeds())
    for seed in seeds:
        target.run(seed)

    @settings(max_examples=40 if name == "traces" else 150)
    @given(st.sampled_from(seeds), edits)
    def check(seed, changes):
        data = bytearray(seed)
        for place, length, new in changes:
            data[place % len(seed) : place % len(seed) + length] = new
        target.run(bytes(data))

    check()


@pytest.mark.system
@pytest.mark.parametrize("name", NAMES)
def test_the_fuzzer_runs(name, tmp_path):
    pytest.importorskip("atheris")
    options = ["--seconds", 1, "--corpus", tmp_path]
    done = command(
        sys.executable, "-m", "tests.fuzz", name, *options, cwd=Path(__file__).parents[2]
    )
    assert "no finding" in done.stdout, done.stderr[-3000:]
