"""What it costs a policy to choose and learn, beside MABWiser and one pass over the claims."""

import random
import time

from mabwiser.mab import MAB, LearningPolicy

from benchmarks.side_by_side import in_turns, row
from motorcade.offload.policies import BUILT_IN, make_policy
from motorcade.offload.policy import Candidate, Choice, Observation, Policy, Situation, Task
from motorcade.offload.settings import OffloadSettings

ROUNDS, REPEATS = 500, 7
SIZES = (2, 20)


class Floor(Policy):
    def choose(self, situation):
        return Choice(max(situation.candidates, key=lambda one: one.capacity_hz * (1 - one.load)))


def cost_us(policy, count, repeats=REPEATS):
    rng = random.Random(1)
    servers = [
        Candidate(
            rng.randbytes(8),
            str(number),
            "s@1",
            rng.uniform(1e9, 5e9),
            load=rng.uniform(0, 0.6),
            queue=rng.choice([0, 0, 1]),
            round_trip_s=0.002,
            rate_bps=2e7,
        )
        for number in range(count)
    ]
    task, here = Task("s@1", 75_000, 6e8, 1.0), Candidate(b"here", "here", "s@1", 1e9, local=True)
    situation, seen = Situation(0.0, task, servers, here), {}
    for one in (*servers, here):
        run_s = task.cycles / (one.capacity_hz * (1 - one.load))
        seen[one.id] = Observation(0.0, one, task, "done", run_s + 0.03, 0.0, run_s, 0.03)
    best_s = float("inf")
    for _ in range(repeats):
        began_s = time.process_time()
        for _ in range(ROUNDS):
            server = policy.choose(situation).server
            policy.dispatched(server, task)
            policy.learn(seen[server.id])
        best_s = min(best_s, time.process_time() - began_s)
    return best_s / ROUNDS * 1e6


def mabwiser(count=20):
    """A function that gives the same cost for MABWiser's UCB1, which is told each reward."""
    bandit = MAB(list(range(count)), LearningPolicy.UCB1(alpha=1.0))
    bandit.fit(list(range(count)), [random.random() for _ in range(count)])

    def measure():
        began_s = time.process_time()
        for _ in range(ROUNDS):
            bandit.partial_fit([bandit.predict()], [random.random()])
        return {"us": (time.process_time() - began_s) / ROUNDS * 1e6}

    return measure


def against_mabwiser():
    def ours(name):
        policy = make_policy(OffloadSettings(policy=name), random.Random(0))
        return lambda: {"us": cost_us(policy, 20, repeats=1)}

    names = "lto-ata", "tsapo", "adaptive"
    of = in_turns(REPEATS, peer=mabwiser(), **{name: ours(name) for name in names})["us"]
    for name in names:
        work = f"Choose and learn, 20 candidates, {name}"
        row(work, of[name], "MABWiser's UCB1", of["peer"], "us", at_most=1 / 2)


def main():
    against_mabwiser()
    floors = [cost_us(Floor(None, None), count) for count in SIZES]
    print(f"{'us of CPU (times the floor)':<28}", *(f"{count:>6} candidates" for count in SIZES))
    print(f"{'floor':<28}", *(f"{floor:9.1f}        " for floor in floors))
    for name in BUILT_IN:
        costs = [
            cost_us(make_policy(OffloadSettings(policy=name), random.Random(0)), count)
            for count in SIZES
        ]
        cells = (f"{us:9.1f} ({us / floor:5.1f})" for us, floor in zip(costs, floors, strict=True))
        print(f"{name:<28}", *cells)


if __name__ == "__main__":
    main()
