"""`random`: any candidate, with equal chance."""

from motorcade.offload.policy import Choice, Policy, Situation


class Uniform(Policy):
    """Learns nothing, and so never herds."""

    def choose(self, situation: Situation) -> Choice:
        return Choice(self.rng.choice(situation.candidates))
