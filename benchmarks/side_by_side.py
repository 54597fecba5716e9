"""Measures contenders in turns, so that a change in the machine's load touches all alike."""

import statistics
import time
from collections import defaultdict
from pathlib import Path


def in_turns(rounds, **contenders):
    """Each contender gives a dict of figures. The result is [figure][contender] = samples."""
    samples = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for name, measure in contenders.items():
            for figure, value in measure().items():
                samples[figure][name].append(value)
    return samples


def spread(values, unit):
    return f"{statistics.median(values):.3g} {unit} ({min(values):.3g}-{max(values):.3g})"


def row(work, ours, peer, theirs, unit, *, at_most=None, at_least=None):
    """One comparison: medians, ranges, and ours over theirs against what it must be."""
    ratio = statistics.median(ours) / statistics.median(theirs)
    verdict = ""
    if at_most is not None:
        verdict = f", must be at most {at_most:g}: {'met' if ratio <= at_most else 'MISSED'}"
    if at_least is not None:
        verdict = f", must be at least {at_least:g}: {'met' if ratio >= at_least else 'MISSED'}"
    print(f"{work}\n    {spread(ours, unit)}; {peer} {spread(theirs, unit)}")
    print(f"    ratio {ratio:.3g}{verdict}", flush=True)


def latencies(call, count):
    delays_ms = []
    for _ in range(count):
        start_s = time.perf_counter()
        call()
        delays_ms.append((time.perf_counter() - start_s) * 1000)
    return quantiles(delays_ms)


def quantiles(values):
    return {"p50": statistics.median(values), "p99": sorted(values)[int(0.99 * len(values))]}


def cpu_s(pid):
    """A process's CPU time to the nanosecond, where psutil counts in ticks."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9
