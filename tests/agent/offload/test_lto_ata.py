import json
import random

import pytest

from motorcade.offload.policies import bandit, lto_ata, ucb1
from motorcade.offload.policy import Candidate, Situation, Task
from tests.support.desk import Desk


@pytest.fixture
def vectors(shared):
    return json.loads((shared / "papers/vectors.json").read_text())


def close(value):
    return pytest.approx(value, rel=1e-9)


def test_ability_trust_and_mean_match_the_vectors(vectors):
    for case in vectors["ability_eq13"]["cases"]:
        assert lto_ata.ability(case["F_hz"], case["load"]) == close(case["A"])
    for case in vectors["trust_eq14"]:
        assert lto_ata.trustfulness(case["p"]) == close(case["H_nats"])
    case = vectors["mean_update_eq19"]
    assert bandit.updated_mean(case["mean"], case["K"], case["obs"]) == close(case["new_mean"])


def test_index_and_pick_match_the_vectors(vectors):
    for case in vectors["index_eq15"]["cases"]:
        policy = lto_ata.LtoAta(lto_ata.LtoAta.Options(beta=case["beta"]), random.Random(0))
        candidates = []
        for server in case["servers"]:
            name, picks = server["id"], server["K"]
            candidate = Candidate(
                name.encode(), name, "s@1", server["F_hz"], 1, server["load"], 0, 0
            )
            candidates.append(candidate)
            policy.memory[candidate.id] = bandit.Arm(picks, picks, server["mean_s"])
            bonus_s = ucb1.bonus_s(case["beta"], case["t"], picks)
            weight = policy.weight(candidate, picks / (case["t"] - 1))
            assert bonus_s == close(server["bonus"])
            assert ucb1.index(server["mean_s"] - bonus_s, weight) == close(
                server["index_sign_safe"]
            )
        situation = Situation(0, Task("s@1", 1, 6e8, 1, None, 0), candidates, None, 0)
        assert policy.choose(situation).server.name == case["pick_sign_safe"]


def test_it_tries_each_server_and_then_prefers_the_fast_one():
    desk = Desk()
    client = desk.add("client", hedge=False)
    for name, run_s in (("slow", 0.9), ("fast", 0.1), ("middling", 0.6)):
        desk.add(name, run_s=run_s)
    desk.advance(0.3)
    servers = [client.run(cycles=6e8).server for _ in range(20)]
    assert set(servers[:3]) == {"slow", "fast", "middling"}
    assert servers.count("fast") >= 15
