"""`make bench`: each comparison with a peer, in a fresh process. Name some to run only those."""

import os
import subprocess
import sys

HEADLINE = ("tasks", "beacons", "policies", "simulation", "emulator", "commands")

failed = False
for name in sys.argv[1:] or HEADLINE:
    print(f"\n== {name} (load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores)", flush=True)
    failed |= bool(subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]))
sys.exit(failed)
