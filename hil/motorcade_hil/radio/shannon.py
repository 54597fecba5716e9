"""The links of the LTO-ATA paper: lossless, each at its Shannon rate, none shared."""

import math

import numpy as np
from numpy.typing import NDArray

from motorcade.timers import Timers
from motorcade_hil.radio.interface import Deliver
from motorcade_hil.radio.layout import Layout
from motorcade_hil.radio.phy import BANDWIDTH_HZ
from motorcade_hil.radio.propagation import PathLoss
from motorcade_hil.radio.settings import RadioSettings
from motorcade_hil.radio.tally import Tally


def shannon_rate_bps(snr: float) -> float:
    """Equation 1. The paper gives no interference; raise `noise_dbm` to add some."""
    return BANDWIDTH_HZ * math.log1p(snr) / math.log(2)


class ShannonRadio:
    """Beacons reach all within range; unicast reaches anyone, by a relay beyond range."""

    fragment_bytes: int | None = None

    def __init__(
        self, settings: RadioSettings, stations: int, timers: Timers, deliver: Deliver, tally: Tally
    ) -> None:
        self._settings, self._timers, self._deliver, self._tally = settings, timers, deliver, tally
        self._loss = PathLoss(settings)
        range_m = settings.range_m
        self._layout = Layout(stations, range_m, lambda distance_m: distance_m <= range_m, tally)
        self._edge_rate_bps = shannon_rate_bps(self._loss.snr(range_m))
        # For each link in use: when it falls idle, and when its last frame arrives.
        self._links: dict[tuple[int, int], tuple[float, float]] = {}

    def place(
        self, x_m: NDArray[np.float64], y_m: NDArray[np.float64], on_air: NDArray[np.bool_]
    ) -> None:
        self._layout.place(x_m, y_m, on_air)

    def broadcast(self, sender: int, size_bytes: int, frame: object) -> None:
        if self._layout.on_air[sender]:
            self._tally.sent += self._tally.counting
            delay_s = 8 * size_bytes / self._edge_rate_bps
            self._timers.after(delay_s, self._beacon_arrives, sender, frame, self._tally.counting)

    def unicast(self, sender: int, receiver: int, size_bytes: int, frame: object) -> None:
        if not self._layout.on_air[sender]:
            return
        counted = self._tally.counting
        self._tally.unicast_sent += counted
        self._tally.unicast_attempts += counted
        if not (rate_bps := self.link_rate_bps(sender, receiver)):
            return
        now_s = self._timers.now_s
        idle_s, last_s = self._links.get((sender, receiver), (now_s, now_s))
        idle_s = max(idle_s, now_s) + 8 * size_bytes / rate_bps
        relayed = self._layout.distance_m(sender, receiver) > self._settings.range_m
        # A frame sent just inside the range must not overtake one that is being relayed.
        arrival_s = max(last_s, idle_s + relayed * self._settings.relay_delay_s)
        self._links[sender, receiver] = idle_s, arrival_s
        self._timers.at(arrival_s, self._frame_arrives, sender, receiver, frame, counted)

    def link_rate_bps(self, sender: int, receiver: int) -> float:
        if not (self._layout.on_air[sender] and self._layout.on_air[receiver]):
            return 0.0
        return shannon_rate_bps(self._loss.snr(self._layout.distance_m(sender, receiver)))

    def _beacon_arrives(self, sender: int, frame: object, counted: bool) -> None:  # noqa: FBT001
        if not self._layout.on_air[sender]:
            return
        view = self._layout.view(sender)
        heard = view.signal.nonzero()[0]
        if counted:
            self._tally.received += len(heard)
            if view.expected is not None:
                self._tally.expected_bins.add(view.expected)
                self._tally.received_bins.add(view.bins[heard])
        if len(heard):
            self._deliver(sender, view.near[heard].tolist(), frame)

    def _frame_arrives(self, sender: int, receiver: int, frame: object, counted: bool) -> None:  # noqa: FBT001
        link = self._links.get((sender, receiver))
        if link and link[1] <= self._timers.now_s:
            del self._links[sender, receiver]
        if self._layout.on_air[receiver]:
            self._tally.unicast_received += counted
            self._deliver(sender, [receiver], frame)
