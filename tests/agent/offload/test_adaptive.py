import random
import statistics

import pytest

from motorcade.jobs import Capacity
from motorcade.offload.policies.adaptive import Adaptive
from motorcade.offload.policy import Candidate, Observation, Situation, Task
from motorcade.offload.settings import OffloadSettings
from motorcade.offload.work import WorkEstimates
from motorcade.wire import frames
from tests.support.desk import Desk

TASK = Task("s@1", 1000, 6e8, 5.0)


def claim(car, capacity_hz):
    car.node.on_capacity(Capacity(car.services, capacity_hz))
    return car


def server(name, capacity_hz, **claims):
    return Candidate(name.encode(), name, "s@1", capacity_hz, **claims)


def chosen(policy, *servers):
    return policy.choose(Situation(0, TASK, list(servers))).server.name


@pytest.fixture
def policy():
    return Adaptive(Adaptive.Options(), random.Random(0))


def test_it_is_the_default():
    assert OffloadSettings().policy == "adaptive"


def test_tiny_tasks_stay_and_then_meet_nobody():
    desk = Desk()
    client = desk.add("client", policy="adaptive", run_s=0.002)
    client.run()
    claim(desk.add("server", run_s=0.001), 9e9)
    desk.advance(31)
    claim(desk.add("newcomer", run_s=0.001), 9e9)
    desk.advance(1.5)
    hellos = len(desk.frames_of(client, frames.HELLO))
    assert not any(client.run().offloaded for _ in range(30))
    desk.advance(1.5)
    assert len(desk.frames_of(client, frames.HELLO)) == hellos <= 1


def test_it_meets_only_the_most_promising_of_a_crowd():
    desk = Desk()
    client = desk.add("client", policy="adaptive", run_s=0.3)
    for number in range(15):
        claim(desk.add(f"s{number}", east_m=number), (3 + number) * 1e9)
    desk.advance(0.3)
    assert client.run(cycles=6e8).server in {f"s{number}" for number in range(9, 15)}
    assert client.counters["link.handshakes"] == Adaptive.meets + 1


def test_it_finds_an_accelerator_that_claims_little_for_that_service_alone():
    desk = Desk()
    client = desk.add("client", policy="adaptive", run_s=0.6)
    claim(desk.add("cpu", run_s=0.3), 4e9)
    gpu = claim(desk.add("gpu"), 1e9)
    desk.advance(0.3)
    servers = {}
    for service, gpu.run_s in (("echo", 0.02), ("fingerprint", 1.2)):
        servers[service] = [client.run(b"x", service).server for _ in range(30)][-5:]
    assert servers == {"echo": ["gpu"] * 5, "fingerprint": ["cpu"] * 5}


@pytest.mark.parametrize("run_s", [0.9, 0.001])
def test_no_claim_outweighs_what_was_timed(policy, run_s):
    honest, liar = server("honest", 3e9), server("liar", 6e9)
    policy.learn(Observation(0, honest, TASK, "done", 0.2, 0.0, 0.2))
    policy.learn(Observation(0, liar, TASK, "done", 0.9, 0.9 - run_s, run_s))
    assert chosen(policy, honest, liar) == "honest"
    assert chosen(policy, honest, server("liar", 6e12)) == "honest"
    assert chosen(policy, honest, server("another boaster", 9e9)) == "honest"


@pytest.mark.parametrize("doubt", [{"link_s": 0.05}, {"overdue_s": 0.2}, {"queue": 3}])
def test_it_passes_over_a_server_that_is_leaving_silent_or_crowded(policy, doubt):
    assert chosen(policy, server("fast", 4e9), server("slow", 3e9)) == "fast"
    assert chosen(policy, server("fast", 4e9, **doubt), server("slow", 3e9)) == "slow"


def test_a_crowded_channel_keeps_a_large_task_here(policy):
    task, here = Task("s@1", 100_000, 6e8, 5.0), server("here", 1e9, local=True)
    quiet, crowded = (Situation(0, task, [server("s", 3e9)], here, rate) for rate in (100, 5000))
    assert [policy.choose(one).server.local for one in (quiet, crowded)] == [False, True]


def test_it_shares_its_tasks_among_near_equals(policy):
    servers, picks = [server("a", 3.1e9), server("b", 3e9)], []
    for _ in range(20):
        one = policy.choose(Situation(0, TASK, servers)).server
        run_s = TASK.cycles / one.capacity_hz
        policy.learn(Observation(0, one, TASK, "done", run_s, 0.0, run_s))
        picks.append(one.name)
    assert picks.count("b") >= 8


def field_delay_s(name, size_bytes, run_s, seed):
    """A link of 100 ms round trips and 2 Mbit/s, which drops out for 2 s in every 11."""
    desk, free_s, rng = Desk(seed), [0.0], random.Random(seed)

    def fate(_sender, _receiver, frame):
        now_s = desk.timers.now_s
        free_s[0] = max(free_s[0], now_s) + 8 * frames.size_bytes(frame) / 2e6
        return [] if now_s % 11 > 9 else [free_s[0] - now_s + 0.05]

    desk.fate = fate
    client = desk.add("client", policy=name, run_s=run_s)
    claim(desk.add("server", run_s=run_s / 4), 8e9)
    desk.advance(0.5)
    delays_s = []
    for _ in range(60):
        delays_s.append(client.run(bytes(size_bytes), "fingerprint").delay_s)
        desk.advance(rng.uniform(0, 0.5))
    return statistics.mean(delays_s)


@pytest.mark.parametrize(
    ("size_bytes", "run_s", "at_most"),
    [(75_000, 0.3, 1.01), (1000, 0.1, 1.01), (20_000, 0.4, 1.01), (20_000, 2.0, 0.6)],
)
def test_over_a_poor_link_it_does_no_worse_than_staying(size_bytes, run_s, at_most):
    ours, local = (field_delay_s(name, size_bytes, run_s, 1) for name in ("adaptive", "local"))
    assert ours <= at_most * local


def test_work_follows_size_and_does_not_swing_with_the_server():
    work = WorkEstimates()
    assert work.cycles("s@1", 1000) is None
    for size_bytes in (10_000, 80_000, 30_000):
        work.observe("s@1", size_bytes, b"cpu", 8000 * size_bytes)
    for size_bytes in (20_000, 60_000) * 10:
        work.observe("s@1", size_bytes, b"gpu", 400 * size_bytes)
    assert work.cycles("s@1", 50_000) == pytest.approx(4e8, rel=0.02)
    assert work.cycles("s@1", 50_000, b"gpu") == pytest.approx(2e7, rel=0.02)
