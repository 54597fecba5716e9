"""Discounted UCB, a baseline of TSAPO: UCB1 in which old observations fade."""

from typing import Annotated

from msgspec import Meta

from motorcade.offload.policies.bandit import Arm
from motorcade.offload.policies.ucb1 import Ucb1
from motorcade.offload.policy import Observation

FORGOTTEN = 1e-6


class DiscountedUcb(Ucb1):
    """A server that has not been used for long looks uncertain again."""

    class Options(Ucb1.Options, frozen=True):
        """`discount` is the weight that every earlier observation keeps at each new one."""

        discount: Annotated[float, Meta(gt=0, le=1)] = 0.98

    def observe(self, arm: Arm, observation: Observation) -> None:
        for server, other in list(self.memory.items()):
            faded = other.observed * (1 - self.options.discount)
            other.observed -= faded
            other.picks -= faded
            if other.picks < FORGOTTEN:
                del self.memory[server]
        super().observe(arm, observation)
