from motorcade.offload.policy import Choice, Policy
from motorcade.settings import Settings


class Soonest(Policy):
    """Goes where the claims promise the soonest end, corrected by what it has timed."""

    class Options(Settings, frozen=True):
        learning_rate: float = 0.3

    Memory = dict[bytes, float]  # for each server, time taken over time promised

    def __init__(self, options, rng):
        super().__init__(options, rng)
        self.memory = {}

    def choose(self, situation):
        def expected_s(server):
            return promised_s(server, situation.task) * self.memory.get(server.id, 1.0)

        places = [*situation.candidates, *filter(None, [situation.local])]
        return Choice(min(places, key=expected_s))

    def learn(self, observation):
        if observation.end in {"done", "overtaken"}:
            ratio = observation.elapsed_s / promised_s(observation.server, observation.task)
            before = self.memory.get(observation.server.id, 1.0)
            step = self.options.learning_rate * (ratio - before)
            self.memory[observation.server.id] = before + step


def promised_s(server, task):
    return (1 + server.queue) * task.cycles / (server.capacity_hz * (1 - server.load))
