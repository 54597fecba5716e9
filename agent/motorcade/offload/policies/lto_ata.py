"""LTO-ATA: a confidence-bound bandit, weighted by each server's ability and trustfulness."""

import math
import random
from dataclasses import dataclass

from motorcade.bounds import put_newest
from motorcade.offload.policy import Candidate, Choice, Observation, Policy, Situation, Task
from motorcade.settings import NonNegative, Settings

TOP_CAPACITY_HZ = 5e9
REFERENCE_CYCLES = 0.6e9
MAX_ARMS = 1024


def ability(capacity_hz: float, load: float) -> float:
    """Eq 13, with one shared workload. Capped, since an ability of 1 would erase the delay."""
    return min(0.99, min(capacity_hz / TOP_CAPACITY_HZ, 1.0) * math.sqrt(1 - load * load))


def trustfulness(share: float) -> float:
    """Eq 14, in nats: in bits it reaches 1, which would erase the delay too."""
    if not 0 < share < 1:
        return 0.0
    return -share * math.log(share) - (1 - share) * math.log(1 - share)


def bonus_s(beta: float, slot: int, picks: int) -> float:
    """The confidence radius in eq 15."""
    return math.sqrt(beta * math.log(slot) / picks)


def index(optimistic_s: float, weight: float) -> float:
    """Eq 15. The print multiplies a negative delay too, which would favour the weaker server."""
    return optimistic_s * weight if optimistic_s >= 0 else optimistic_s / weight


def updated_mean(mean: float, count: int, observed: float) -> float:
    """Eq 19."""
    return (mean * count + observed) / (count + 1)


@dataclass(slots=True)
class Arm:
    """What is known of one server. A pick counts at dispatch, since feedback comes late."""

    picks: int = 0
    observed: int = 0
    mean_s: float = 0.0


class LtoAta(Policy):
    """Algorithm 1: try each new server once, then take the lowest index."""

    class Options(Settings, frozen=True):
        """Beta weighs exploring, in seconds squared."""

        beta: NonNegative = 0.1

    def __init__(self, options: Options, rng: random.Random) -> None:
        super().__init__(options, rng)
        self.arms: dict[bytes, Arm] = {}

    def weight(self, server: Candidate, share: float) -> float:
        return (1 - ability(server.capacity_hz, server.load)) * (1 - trustfulness(share))

    def choose(self, situation: Situation) -> Choice:
        known = []
        for server in situation.candidates:
            arm = self.arms.get(server.id)
            if arm is None or arm.picks == 0:
                return Choice(server)
            known.append((server, arm))
        total = sum(arm.picks for _, arm in known)

        def rank(pair: tuple[Candidate, Arm]) -> float:
            server, arm = pair
            optimistic_s = arm.mean_s - bonus_s(self.options.beta, total + 1, arm.picks)
            return index(optimistic_s, self.weight(server, arm.picks / total))

        return Choice(min(known, key=rank)[0])

    def dispatched(self, server: Candidate, task: Task) -> None:  # noqa: ARG002
        if not server.local:
            arm = self.arms.get(server.id) or Arm()
            arm.picks += 1
            put_newest(self.arms, server.id, arm, MAX_ARMS)

    def learn(self, observation: Observation) -> None:
        arm = self.arms.get(observation.server.id)
        if arm is None:
            return
        if observation.end in {"declined", "failed"}:  # neither says how fast the server is
            arm.picks -= 1
            return
        # A lost task counts as its elapsed time. Sizes vary, so each is scaled to one reference.
        scaled_s = observation.elapsed_s * REFERENCE_CYCLES / observation.task.cycles
        arm.mean_s = updated_mean(arm.mean_s, arm.observed, scaled_s)
        arm.observed += 1
