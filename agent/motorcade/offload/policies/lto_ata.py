"""LTO-ATA: a confidence-bound bandit, weighted by each server's ability and trustfulness."""

from math import log, sqrt

from motorcade.offload.policies.ucb1 import Ucb1
from motorcade.offload.policy import Candidate

TOP_CAPACITY_HZ = 5e9


def ability(capacity_hz: float, load: float) -> float:
    """Eq 13, with one shared workload. Capped, since an ability of 1 would erase the delay."""
    share = capacity_hz / TOP_CAPACITY_HZ if capacity_hz < TOP_CAPACITY_HZ else 1.0
    able = share * sqrt(1 - load * load)
    return able if able < 0.99 else 0.99  # noqa: FURB136, RUF100  (a call to min costs more)


def trustfulness(share: float) -> float:
    """Eq 14, in nats: in bits it reaches 1, which would erase the delay too."""
    if not 0.0 < share < 1.0:
        return 0.0
    return -share * log(share) - (1.0 - share) * log(1.0 - share)


class LtoAta(Ucb1):
    """Algorithm 1, which is UCB1 with the weights of eq 15."""

    def weight(self, server: Candidate, share: float) -> float:
        return (1.0 - ability(server.capacity_hz, server.load)) * (1.0 - trustfulness(share))
