"""The fault simulation: `python -m tests.faults --seeds 0-9999`. One seed shows its traceback."""

import argparse
import multiprocessing
import os
from collections import Counter

from tests.faults.world import attempt, samples, simulate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="0-99", help="N, or FIRST-LAST")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="default: every core")
    args = parser.parse_args()
    first, _, last = args.seeds.partition("-")
    seeds = range(int(first), int(last or first) + 1)
    total, failures = Counter(), 0
    if len(seeds) == 1:
        total = simulate(seeds[0])
    else:
        samples()  # here, so that the children share one file
        with multiprocessing.get_context("fork").Pool(args.jobs) as pool:
            for done, (tally, failure) in enumerate(pool.imap(attempt, seeds, 10), 1):
                total += tally
                failures += failure is not None
                if failure or done % 100 == 0:
                    print(failure or f"{done} seeds run, {failures} failed", flush=True)
    for name, count in sorted(total.items()):
        print(f"{count:12,} {name}")
    print(f"{len(seeds) - failures} of {len(seeds)} seeds passed")
    raise SystemExit(failures > 0)


if __name__ == "__main__":
    main()
