"""Whole runs in virtual time: against ns-3, against the clock, and as the fleet grows.

The first two need ../shared, and ns-3 needs g++ and libns3-dev.
"""

import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks.radio import SHARED, build_ns3
from tests.support.processes import BIN

ROUNDS = 3


def run(scenario, out, *overrides):
    """Wall seconds for each simulated second, and peak MiB."""
    line = [BIN / "motorcade-hil", "run", scenario, "--out", out]
    line += ["--set", *overrides] if overrides else []
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    summary = json.loads((out / "summary.json").read_text())
    return summary["wall_s"] / summary["sim_s"], usage.ru_maxrss / 1024


def against_ns3(folder):
    program = build_ns3(folder)
    ours_s, theirs_s = [], []
    for _ in range(ROUNDS):
        ours_s.append(run(SHARED / "scenarios/radio.toml", folder / "run")[0])
        line = [program, "--n=500", "--m=3", "--dur=1", f"--out={folder / 'curve.csv'}"]
        theirs_s.append(json.loads(subprocess.check_output(line))["wall_per_sim_s"])
    ours, theirs = statistics.median(ours_s), statistics.median(theirs_s)
    print(
        f"500 nodes beaconing, s a simulated s: {ours:.3f} ({min(ours_s):.3f}-{max(ours_s):.3f}), "
        f"ns-3 {theirs:.2f} ({min(theirs_s):.2f}-{max(theirs_s):.2f}): {theirs / ours:.1f}x faster"
    )


def growth(folder):
    """The city's fleet and workload, on a generated grid of the city's density."""
    costs = []
    for vehicles in (540, 5400):
        trace = f"trace={{generate='grid', vehicles={vehicles}, density_per_km2=214}}"
        times = "duration_s=8", "warmup_s=1"
        costs.append(run(SHARED / "scenarios/city.toml", folder / "run", trace, *times))
        print("{} vehicles: {:.2f} s a simulated s, {:.0f} MiB".format(vehicles, *costs[-1]))
    ratios = (large / small for small, large in zip(*costs, strict=True))
    print("ten times the vehicles: {:.1f}x the time, {:.1f}x the memory".format(*ratios))


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        against_ns3(folder)
        city = run(SHARED / "scenarios/city.toml", folder / "run")
        print("city.toml: {:.2f} s a simulated s, {:.0f} MiB".format(*city))
        growth(folder)


if __name__ == "__main__":
    main()
