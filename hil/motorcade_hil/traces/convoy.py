"""Picks vehicles that travel together, so that a small fleet has someone to talk to."""

import numpy as np

from motorcade_hil.traces.nearness import others_within
from motorcade_hil.traces.points import Floats, Indices
from motorcade_hil.traces.trace import Trace

CLOSE_M = 100.0
SAME_WAY_DEG = 30.0
MOMENTS = 20
LEADERS = 60  # groups are grown around this many of the most promising vehicles
STANDING_WORTH = 0.3  # of a moment together, against 1 when both move
CRUISING_MPS = 3.0


def pick(trace: Trace, count: int, duration_s: float) -> Indices:
    """The `count` vehicles whose pairs spend most of the run close and going the same way."""
    company = _Company(trace, duration_s)
    best: Indices = np.arange(count)
    best_worth = -1.0
    for leader in np.argsort(-company.promise(count), kind="stable")[:LEADERS].tolist():
        near = np.argsort(-company.worth(leader), kind="stable")[: 4 * count + 20]
        group, worth = _grow(company, np.append(leader, near[near != leader]), count)
        if worth > best_worth:
            best_worth, best = worth, group
        if count > 200:  # so many are a district, and one is as good as another
            break
    return np.sort(best)


class _Company:
    """What vehicles are worth to one another, judged at a few moments of the run."""

    def __init__(self, trace: Trace, duration_s: float) -> None:
        poses = [trace.poses((moment + 0.5) / MOMENTS * duration_s) for moment in range(MOMENTS)]
        self.present = np.array([pose.present for pose in poses])
        self.place = np.array([pose.x_m + 1j * pose.y_m for pose in poses])
        self.way = np.exp(1j * np.radians([pose.heading_deg for pose in poses]))
        pace = np.minimum(np.array([pose.speed_mps for pose in poses]) / CRUISING_MPS, 1)
        self.weight = np.sqrt(STANDING_WORTH + (1 - STANDING_WORTH) * pace) * self.present

    def worth(self, vehicle: int, others: Indices | slice = slice(None)) -> Floats:
        apart_m = np.abs(self.place[:, others] - self.place[:, [vehicle]])
        agreement = (self.way[:, others] * self.way[:, [vehicle]].conj()).real
        together = (apart_m <= CLOSE_M) & ~(agreement < np.cos(np.radians(SAME_WAY_DEG)))
        # The small term ranks those that never meet, by distance and by time on the road.
        closeness = together + 0.05 * CLOSE_M / (CLOSE_M + apart_m)
        worth: Floats = (closeness * self.weight[:, others] * self.weight[:, [vehicle]]).sum(axis=0)
        return worth

    def promise(self, count: int) -> Floats:
        """A quick guess at how good a group around each vehicle would be."""
        promise = np.zeros(self.present.shape[1])
        for present, place, way, weight in zip(
            self.present, self.place, np.nan_to_num(self.way), self.weight, strict=True
        ):
            turn = way[present] * CLOSE_M / np.radians(2 * SAME_WAY_DEG)
            where = np.column_stack(
                [place[present].real, place[present].imag, turn.real, turn.imag]
            )
            near = others_within(where, 0.7 * CLOSE_M) + 1
            promise[present] += np.minimum(near, count) * weight[present] ** 2
        return promise


def _grow(company: _Company, candidates: Indices, count: int) -> tuple[Indices, float]:
    """From the first candidate on, add whichever is worth most to those already chosen."""
    chosen, total = [0], 0.0
    worth = np.zeros(len(candidates))
    while len(chosen) < count:
        worth += company.worth(int(candidates[chosen[-1]]), candidates)
        worth[chosen[-1]] = -np.inf
        chosen.append(int(worth.argmax()))
        total += float(worth.max())
    return candidates[chosen], total
