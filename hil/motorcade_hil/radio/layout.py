"""Where the stations are, and who is near whom."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from motorcade_hil.radio.phy import Floats
from motorcade_hil.radio.tally import BINS, MAX_DISTANCE_M, Bins, Tally, distance_bins

Indices = NDArray[np.intp]
Distances = NDArray[np.float32]

# One station's view of the others, which stays usable after they have moved:
# - the stations on air within the horizon, with itself and some farther ones;
# - its own place among them;
# - its mean signal at each of them, 0 at itself;
# - the distance bin of each of them and then of farther ones; None if it is not measured.
View = tuple[Indices, int, Floats, Bins | None]

# Larger groups spread numpy's overhead more thinly; smaller ones have fewer stations around them.
_GROUP_STATIONS = 40


class Layout:
    """Positions, and views worked out on demand for a group of close stations at a time."""

    def __init__(
        self,
        stations: int,
        horizon_m: float,
        signal: Callable[[Distances], NDArray[np.generic]],
        tally: Tally,
    ) -> None:
        self._horizon_m, self._signal, self._tally = horizon_m, signal, tally
        self._x_m = self._y_m = np.zeros(stations)
        self._on_air = self._is_measured = np.zeros(stations, np.bool_)
        #: Replaced, never changed, so that `is` tells whether anyone has come or gone.
        self.on_air: list[bool] = self._on_air.tolist()
        self.measured = np.flatnonzero(self._is_measured)
        self._views: dict[int, View] = {}
        self._groups: _Groups | None = None

    def place(self, x_m: Floats, y_m: Floats, on_air: NDArray[np.bool_]) -> None:
        x_m, y_m = np.where(on_air, x_m, 0.0), np.where(on_air, y_m, 0.0)
        if not np.array_equal(on_air, self._on_air):
            self._on_air, self.on_air = on_air.copy(), on_air.tolist()
        elif np.array_equal(x_m, self._x_m) and np.array_equal(y_m, self._y_m):
            return
        self._x_m, self._y_m = x_m, y_m
        self._is_measured = on_air & (self._tally.low_x_m <= x_m) & (x_m <= self._tally.high_x_m)
        self.measured = np.flatnonzero(self._is_measured)
        self._views, self._groups = {}, None

    def distance_m(self, one: int, other: int) -> float:
        x_m, y_m = self._x_m.item, self._y_m.item
        return math.hypot(x_m(one) - x_m(other), y_m(one) - y_m(other))

    def distances_m(self, one: int, others: Indices) -> Floats:
        """Infinite to those that are off air."""
        apart_m = np.hypot(self._x_m[others] - self._x_m[one], self._y_m[others] - self._y_m[one])
        return np.where(self._on_air[others], apart_m, math.inf)

    def view(self, station: int) -> View:
        """From a station that is on air."""
        view = self._views.get(station)
        if view is None:
            self._survey(station)
            return self._views[station]
        return view

    def _survey(self, station: int) -> None:
        if self._groups is None:
            self._groups = _Groups(self._x_m, self._y_m, np.flatnonzero(self._on_air))
        members, near, distance_m = self._groups.around(station, self._horizon_m)
        # Members come first among the columns, so each meets itself on the diagonal.
        signals = self._signal(distance_m[:, : len(near)]).astype(np.float64)
        bins = distance_bins(distance_m)
        np.fill_diagonal(signals, 0)
        np.fill_diagonal(bins, BINS)
        measured = self._is_measured[members].tolist()
        for own, member in enumerate(members.tolist()):
            self._views[member] = near, own, signals[own], bins[own] if measured[own] else None


class _Groups:
    """The leaves of a k-d tree over the stations on air, which are ranked by x."""

    def __init__(self, x_m: Floats, y_m: Floats, stations: Indices) -> None:
        self._stations = stations[np.argsort(x_m[stations], kind="stable")]
        self._x_m, self._y_m = x_m[self._stations], y_m[self._stations]
        self._leaves = list(self._split(np.arange(len(stations))))
        self._leaf_of = np.zeros(len(x_m), np.intp)
        for index, ranks in enumerate(self._leaves):
            self._leaf_of[self._stations[ranks]] = index

    def _split(self, ranks: Indices) -> Iterator[Indices]:
        if len(ranks) <= _GROUP_STATIONS:
            yield ranks
            return
        along = max(self._x_m[ranks], self._y_m[ranks], key=lambda axis: axis.max() - axis.min())
        ranks = ranks[along.argsort(kind="stable")]
        yield from self._split(ranks[: len(ranks) // 2])
        yield from self._split(ranks[len(ranks) // 2 :])

    def around(self, station: int, horizon_m: float) -> tuple[Indices, Indices, Distances]:
        """A station's group; those within the group's horizon; each member's distances.

        The distances go on to the stations beyond the horizon that the tally counts.
        """
        ranks = self._leaves[self._leaf_of[station]]
        x_m, y_m = self._x_m[ranks], self._y_m[ranks]
        west_m, east_m, south_m, north_m = x_m.min(), x_m.max(), y_m.min(), y_m.max()
        reach_m = max(horizon_m, MAX_DISTANCE_M)
        low, high = self._x_m.searchsorted((west_m - reach_m - 1, east_m + reach_m + 1)).tolist()
        # Measured from the group's corner, single precision is enough even for map coordinates.
        x = (self._x_m[low:high] - west_m).astype(np.float32)
        y = (self._y_m[low:high] - south_m).astype(np.float32)
        outside_x = np.maximum(np.maximum(-x, x - float(east_m - west_m)), 0)
        outside_y = np.maximum(np.maximum(-y, y - float(north_m - south_m)), 0)
        outside_m = np.sqrt(outside_x * outside_x + outside_y * outside_y)
        own = ranks - low
        outside_m[own] = math.inf
        within = outside_m <= horizon_m
        near = np.concatenate((own, within.nonzero()[0]))
        columns = np.concatenate((near, (~within & (outside_m <= reach_m)).nonzero()[0]))
        across, up = x[columns] - x[own, None], y[columns] - y[own, None]
        across *= across
        up *= up
        across += up
        return self._stations[ranks], self._stations[near + low], np.sqrt(across, out=across)
