"""Never offloads: the baseline that any policy must beat."""

from motorcade.offload.policy import Choice, Policy, Situation


class Local(Policy):
    """Runs everything on this vehicle."""

    meets = 0

    def choose(self, situation: Situation) -> Choice | None:
        return None if situation.local is None else Choice(situation.local)
