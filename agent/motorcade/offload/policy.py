"""What a policy is shown, and what it answers."""

import random
from typing import Any, ClassVar, Literal

from msgspec import Struct

from motorcade.settings import Settings


class Candidate(Struct, frozen=True, gc=False):
    """A vehicle that could run the task. All but the link's figures are its own claims."""

    id: bytes
    name: str
    service: str  # name@version
    capacity_hz: float  # of one worker
    workers: int
    load: float  # the share of its CPU that other programs take
    queue: int  # tasks that it holds
    price_per_mb: float
    local: bool = False
    distance_m: float | None = None
    link_s: float = float("inf")  # until it is out of range, if both keep their course
    overdue_s: float = 0.0  # how late its next beacon is
    round_trip_s: float | None = None  # measured; None until it has been
    rate_bps: float | None = None


class Task(Struct, frozen=True, gc=False):
    """The task to be placed."""

    service: str
    size_bytes: int
    cycles: float  # an estimate
    deadline_s: float  # what is left of it; negative once missed
    budget: float | None
    declines: int  # servers that have turned it down so far


class Situation(Struct, frozen=True):
    """All that is known at one decision."""

    now_s: float
    task: Task
    candidates: list[Candidate]  # neighbours, nearest first; never empty
    local: Candidate | None  # this vehicle, if it has the service
    beacons_per_s: float  # heard from everyone: how crowded the air is


class Choice(Struct, frozen=True, gc=False):
    """Where to run the task."""

    server: Candidate
    max_queue: int | None = None  # decline above this many tasks; by default, if no worker is free


class Observation(Struct, frozen=True, gc=False):
    """How one attempt ended."""

    now_s: float
    server: Candidate  # as it was when chosen
    task: Task
    end: Literal["done", "declined", "lost", "cancelled", "failed"]
    elapsed_s: float
    queue_s: float = 0.0  # when done: as the server reports them
    run_s: float = 0.0


class Policy:
    """Chooses servers. One object serves one vehicle, and does no I/O."""

    #: The shape of `offload.options`.
    Options: ClassVar[type[Settings]] = Settings
    #: False spares the vehicle from meeting neighbours that it would never use.
    offloads: ClassVar[bool] = True

    def __init__(self, options: Any, rng: random.Random) -> None:  # noqa: ANN401
        """Draw from `rng` alone, so that a seed repeats a run."""
        self.options = options
        self.rng = rng

    def choose(self, situation: Situation) -> Choice | None:
        """One of the candidates, or `situation.local`. None means here, if at all."""
        raise NotImplementedError

    def dispatched(self, server: Candidate, task: Task) -> None:
        """A choice is being acted on. Exactly one `learn` follows."""

    def learn(self, observation: Observation) -> None:
        """An attempt has ended."""
