"""Successive elimination, a baseline of TSAPO: servers take turns, and the slow are dropped."""

from motorcade.offload.policies.bandit import Bandit
from motorcade.offload.policies.tsapo import survivors
from motorcade.offload.policy import Candidate, Choice, Situation
from motorcade.settings import NonNegative, Settings


class SuccessiveElimination(Bandit):
    """Elimination is for good, except that a dropped server is used when no other is near."""

    class Options(Settings, frozen=True):
        """Xi widens the margin within which a server survives, in seconds squared."""

        xi: NonNegative = 1.0

    def choose(self, situation: Situation) -> Choice:
        servers = self.eligible(situation.candidates)
        arms = self.arms(servers)
        if isinstance(arms, Candidate):
            return Choice(arms)
        pairs = list(zip(servers, arms, strict=True))
        left = [(server, arm) for server, arm in pairs if not arm.eliminated]
        if not left:
            return Choice(min(pairs, key=lambda pair: pair[1].mean_s)[0])
        means, counts = [arm.mean_s for _, arm in left], [arm.observed for _, arm in left]
        kept = survivors(means, counts, self.options.xi, sum(arm.picks for arm in arms))
        for place, (_, arm) in enumerate(left):
            arm.eliminated = place not in kept
        turns = (left[place] for place in kept)
        return Choice(min(turns, key=lambda pair: (pair[0].ours, pair[1].picks))[0])
