"""Modified greedy, a baseline of TSAPO: UCB1, or now and then any server."""

from motorcade.offload.policies.ucb1 import Ucb1
from motorcade.offload.policy import Choice, Situation
from motorcade.settings import Share


class Greedy(Ucb1):
    """The paper's rule: UCB1 if a uniform draw is at least epsilon."""

    class Options(Ucb1.Options, frozen=True):
        """`epsilon` is the share of choices that are random."""

        epsilon: Share = 0.4

    def choose(self, situation: Situation) -> Choice:
        if self.rng.random() < self.options.epsilon:
            return Choice(self.rng.choice(situation.candidates))
        return super().choose(situation)
