import json
import random

import pytest

from motorcade.offload.policies import tsapo
from motorcade.offload.policies.bandit import Arm
from motorcade.offload.policies.successive_elimination import SuccessiveElimination
from motorcade.offload.policy import Candidate, Situation, Task
from tests.support.desk import Desk


def test_elimination_and_posterior_match_the_vectors(shared):
    vectors = json.loads((shared / "papers/vectors.json").read_text())
    case = vectors["tsapo_elimination"]
    names, means, counts = ([one[key] for one in case["servers"]] for key in ("id", "mean", "n"))
    kept = tsapo.survivors(means, counts, case["xi"], case["total_tasks"])
    assert [names[place] for place in kept] == case["kept"]
    for place, server in list(enumerate(case["servers"]))[1:]:
        for step, survives in ((-1e-9, True), (1e-9, False)):
            pair = [means[0], server["threshold"] + step], [counts[0], counts[place]]
            assert (1 in tsapo.survivors(*pair, case["xi"], case["total_tasks"])) == survives
    case = vectors["tsapo_posterior"]
    seen = sum(case["obs"]) / len(case["obs"]), len(case["obs"])
    found = tsapo.posterior(case["prior_mean"], case["prior_var"], case["obs_var"], *seen)
    assert found == pytest.approx((case["post_mean"], case["post_var"]), rel=1e-9)


@pytest.mark.parametrize(
    ("options", "budget", "server"),
    [({}, None, "fast"), ({}, 100.0, "cheap"), ({"cpu_cost_per_s": 1.0}, 100.0, "fast")],
)
def test_a_task_with_a_budget_seeks_low_cost_and_any_other_low_delay(options, budget, server):
    desk = Desk()
    client = desk.add("client", policy="tsapo", options=options, hedge=False)
    desk.add("fast", run_s=0.05, price_per_mb=3.0)
    desk.add("cheap", run_s=0.6, price_per_mb=1.0)
    desk.advance(0.3)
    servers = [client.run(bytes(1000), cycles=6e8, budget=budget).server for _ in range(6)]
    assert servers[2:] == [server] * 4


@pytest.mark.parametrize(("kind", "returns"), [(tsapo.Tsapo, "b"), (SuccessiveElimination, "a")])
def test_only_successive_elimination_drops_a_server_for_good(kind, returns):
    policy = kind(kind.Options(), random.Random(0))
    policy.memory = {b"a": Arm(50, 50, 1.0), b"b": Arm(50, 50, 2.0)}
    servers = [Candidate(name.encode(), name, "s@1", 1e9) for name in "ab"]
    situation = Situation(0, Task("s@1", 1, 6e8, 1), servers)
    assert policy.choose(situation).server.name == "a"
    policy.memory[b"a"].mean_s = 5.0
    assert policy.choose(situation).server.name == returns
