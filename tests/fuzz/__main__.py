"""Coverage-guided fuzzing of one parser: `python -m tests.fuzz TARGET --seconds 300`."""

import argparse
import importlib
import os
import sys
import tempfile
import time
from pathlib import Path

import atheris

from tests.fuzz.targets import NAMES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=NAMES)
    parser.add_argument("--seconds", type=float, default=300, help="of CPU time")
    parser.add_argument("--corpus", type=Path, help="keep inputs and findings in this folder")
    args = parser.parse_args()
    with atheris.instrument_imports(include=["motorcade", "motorcade_hil"]):
        target = importlib.import_module(f"tests.fuzz.targets.{args.target}")
    corpus = args.corpus or Path(tempfile.mkdtemp(prefix="motorcade-fuzz-"))
    (corpus / "inputs").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"inputs/seed-{number}").write_bytes(seed)
    began_s, runs = time.process_time(), 0

    def run(data):
        nonlocal runs
        target.run(data)
        runs += 1
        if (spent_s := time.process_time() - began_s) > args.seconds:
            print(f"{args.target}: {runs} inputs in {spent_s:.0f} s of CPU, no finding", flush=True)
            os._exit(0)  # libFuzzer's own limit is in wall time, and it takes an exit for a crash

    options = [f"-artifact_prefix={corpus}/", "-max_len=4096", "-timeout=300", "-rss_limit_mb=1500"]
    atheris.Setup([sys.argv[0], *options, str(corpus / "inputs")], run)
    atheris.Fuzz()


main()
