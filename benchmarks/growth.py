"""Runs one job at several sizes, and prints how its CPU time and its memory grow.

heading()
row("sort", "numbers", (10, 100_000, 1_000_000), lambda size, folder: partial(sorted, ...))
row("inspect", "rows", SIZES, lambda size, folder: ["motorcade-hil", "inspect", ...])
"""

import gc
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.processes import BIN

# A child's peak memory starts at its parent's, so a bare interpreter stands between the two.
LAUNCHER = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, used = os.wait4(child, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(status != 0)
"""
FASTER_THAN_ITS_JOB = 1.5


def of_command(name, *arguments):
    """CPU seconds of an installed command with its children, and the peak MiB of the largest."""
    line = [sys.executable, "-S", "-c", LAUNCHER, BIN / name, *map(str, arguments)]
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(line, capture_output=True, text=True, check=False, env=environment)
    if done.returncode:
        raise SystemExit(f"{name} {arguments} failed:\n{done.stderr}")
    cpu_s, peak_mib = map(float, done.stdout.split())
    return cpu_s, peak_mib


def of_call(call):
    """CPU seconds of a call in this process, and the MiB by which it raised the memory at most."""

    def peak_mib():
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # which forgets the peak so far
    before_mib, start_s = peak_mib(), time.process_time()
    call()
    return time.process_time() - start_s, peak_mib() - before_mib


def heading():
    print("Size, CPU time and peak memory: a command's whole, or what a call adds.")
    print("Growth is the CPU time of one more unit at the large size over that at the usual size;")
    print("1 is linear. It is left out where the usual size costs too little to tell.")
    print(f"{'':<38}{'small':>30}{'usual':>30}{'large':>30}{'growth':>8}", flush=True)


def row(job, unit, sizes, prepare):
    """`prepare(size, folder)`, which is not timed, gives a callable or a command's words."""
    print(f"{f'{job} ({unit})':<38}", end="")
    times_s = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            work = prepare(size, Path(folder))
            cpu_s, peak_mib = of_call(work) if callable(work) else of_command(*work)
        times_s.append(cpu_s)
        print(f"{size:>12,}{cpu_s:7.3f} s{peak_mib:5.0f} MiB", end="", flush=True)
    (small, usual, large), (small_s, usual_s, large_s) = sizes, times_s
    if usual_s < 1.2 * small_s:
        print(flush=True)
        return
    growth = (large_s - small_s) / (large - small) / ((usual_s - small_s) / (usual - small))
    print(f"{growth:8.2f}{'  FASTER THAN ITS JOB' * (growth > FASTER_THAN_ITS_JOB)}", flush=True)
