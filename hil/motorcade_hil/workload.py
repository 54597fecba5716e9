"""The synthetic tasks: the same for every runtime and policy, and each with a known answer."""

import random
from collections.abc import Iterator, Sequence

from msgspec import Struct

from motorcade import values
from motorcade.jobs import Submission
from motorcade.services.basic import fingerprint
from motorcade_hil.board import WORK, WORK_MARK
from motorcade_hil.scenario import Scenario
from motorcade_hil.stations import Station, draw, stream

SERVICE = "fingerprint"


class Arrival(Struct, frozen=True):
    """One task, before its bytes are made."""

    at_s: float
    size_bytes: int
    cycles: float  # as the client believes
    true_cycles: float
    deadline_s: float
    seed: int

    def submission(self, give_up_s: float) -> Submission:
        head = WORK_MARK + WORK.pack(self.true_cycles)
        data = head + random.Random(self.seed).randbytes(self.size_bytes - len(head))
        return Submission(SERVICE, values.encode(data), self.deadline_s, give_up_s, self.cycles)


def right_output(submission: Submission) -> bytes:
    return values.encode(fingerprint(values.decode(submission.payload)))


def arrivals(
    scenario: Scenario, station: Station, spans: Sequence[tuple[float, float]], end_s: float
) -> Iterator[Arrival]:
    """A Poisson process, while the vehicle is on the road."""
    rng, tasks = stream(scenario.seed, "tasks", station.name), scenario.tasks
    for start_s, leave_s in spans:
        at_s = max(start_s, 0.0)
        while (at_s := at_s + rng.expovariate(station.group.tasks_per_s)) < min(leave_s, end_s):
            size_bytes = round(draw(rng, tasks.size_mbit) * 1e6 / 8)
            cycles = 8 * size_bytes * tasks.cycles_per_bit
            true_cycles = cycles * (1 + rng.uniform(-1, 1) * tasks.cycles_error)
            deadline_s = draw(rng, tasks.deadline_s)
            yield Arrival(at_s, size_bytes, cycles, true_cycles, deadline_s, rng.getrandbits(60))
