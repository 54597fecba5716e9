"""Where the stations are, and who is near whom: a grid of cells, worked out on demand."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motorcade_hil.radio.tally import BINS, Bins, Tally, distance_bins

Distances = NDArray[np.float32]


class Surroundings(NamedTuple):
    """One station's view of the others. It stays valid, though stale, when they move."""

    #: The stations on air within the horizon, itself and some farther ones included, in order.
    near: NDArray[np.intp]
    #: The mean signal at each of `near`; 0 at the station itself.
    signal: NDArray[np.floating]
    #: The distance bin of each of `near`, then of others; None if this sender is not measured.
    bins: Bins | None


class Layout:
    """Positions, and each station's surroundings."""

    def __init__(
        self,
        stations: int,
        horizon_m: float,
        signal: Callable[[Distances], NDArray[np.floating]],
        tally: Tally,
    ) -> None:
        self._horizon_m, self._signal, self._tally = horizon_m, signal, tally
        self._x_m = self._y_m = np.zeros(stations)
        self._on_air = np.zeros(stations, np.bool_)
        self.on_air: list[bool] = self._on_air.tolist()
        self.measured = np.flatnonzero(self._on_air)
        self._known: dict[int, Surroundings] = {}

    def place(
        self, x_m: NDArray[np.float64], y_m: NDArray[np.float64], on_air: NDArray[np.bool_]
    ) -> None:
        x_m, y_m = np.where(on_air, x_m, 0.0), np.where(on_air, y_m, 0.0)
        if all(map(np.array_equal, (x_m, y_m, on_air), (self._x_m, self._y_m, self._on_air))):
            return
        self._x_m, self._y_m, self._on_air = x_m, y_m, on_air.copy()
        self.on_air = on_air.tolist()
        self._known = {}

    def distance_m(self, one: int, other: int) -> float:
        x_m, y_m = self._x_m.item, self._y_m.item
        return math.hypot(x_m(one) - x_m(other), y_m(one) - y_m(other))

    def around(self, station: int) -> Surroundings:
        if station not in self._known:
            near = np.flatnonzero(self._on_air)
            x_m, y_m = self._x_m, self._y_m
            distance_m = np.hypot(x_m[near] - x_m[station], y_m[near] - y_m[station])
            signal, bins = self._signal(distance_m.astype(np.float32)), distance_bins(distance_m)
            signal[near == station], bins[near == station] = 0, BINS
            measured = self._tally.low_x_m <= x_m[station] <= self._tally.high_x_m
            self._known[station] = Surroundings(near, signal, bins if measured else None)
        return self._known[station]
