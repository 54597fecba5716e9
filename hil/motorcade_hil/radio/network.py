"""No radio at all: every vehicle reaches a broker, over Wi-Fi or cellular, as in the field."""

from msgspec import structs

from motorcade.runtime.mqtt import MAX_QUEUED_S
from motorcade.timers import Timers
from motorcade_hil.radio.interface import Deliver
from motorcade_hil.radio.settings import RadioSettings
from motorcade_hil.radio.shannon import ShannonRadio
from motorcade_hil.radio.tally import Tally

CELLS_REACH_M = 1500.0  # about how far the map cells that an agent listens to reach


class NetworkRadio(ShannonRadio):
    """Lossless, with one delay for all. All of a vehicle's frames share its one uplink."""

    def __init__(
        self, settings: RadioSettings, stations: int, timers: Timers, deliver: Deliver, tally: Tally
    ) -> None:
        reach_m = max(settings.range_m, CELLS_REACH_M)
        reaching = structs.replace(settings, model="shannon", range_m=reach_m)
        super().__init__(reaching, stations, timers, deliver, tally)
        self._rate_bps = settings.uplink_mbps * 1e6
        self._delay_s = settings.round_trip_s / 2
        self._idle_s = [float("-inf")] * stations

    def broadcast(self, sender: int, size_bytes: int, frame: object) -> None:
        if self._layout.on_air[sender]:
            self._tally.sent += self._tally.counting
            self._send(sender, size_bytes)  # it takes its airtime, but goes ahead of the queue
            delay_s = 8 * size_bytes / self._rate_bps + self._delay_s
            self._timers.after(delay_s, self._beacon_arrives, sender, frame, self._tally.counting)

    def unicast(self, sender: int, receiver: int, size_bytes: int, frame: object) -> None:
        if not self._layout.on_air[sender]:
            return
        counted = self._tally.counting
        self._tally.unicast_sent += counted
        if self._idle_s[sender] - self._timers.now_s > MAX_QUEUED_S:
            self._tally.dropped["queue_age"] += counted
            return
        self._tally.unicast_attempts += counted
        arrival_s = self._send(sender, size_bytes) + self._delay_s
        self._timers.at(arrival_s, self._frame_arrives, sender, receiver, frame, counted)

    def link_rate_bps(self, sender: int, receiver: int) -> float:
        on_air = self._layout.on_air
        return self._rate_bps if on_air[sender] and on_air[receiver] else 0.0

    def _send(self, sender: int, size_bytes: int) -> float:
        start_s = max(self._idle_s[sender], self._timers.now_s)
        self._idle_s[sender] = start_s + 8 * size_bytes / self._rate_bps
        return self._idle_s[sender]
