"""The radio in real time: reads what agents publish, and writes what each of them hears."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable

from motorcade.effects import Broadcast, Send
from motorcade.runtime.alarm import Alarm
from motorcade.runtime.mqtt import BrokerSettings, Connection
from motorcade.wire import frames, topics
from motorcade_hil.air import Transmission
from motorcade_hil.runtimes.runtime import Stage

LAG_STEP_S = 0.0001
SENDER = "radio"  # in topics; a frame's true sender is in the frame


class Lag:
    """How late the harness ran its events."""

    def __init__(self) -> None:
        self._steps: Counter[int] = Counter()

    def add(self, late_s: float) -> None:
        self._steps[math.ceil(max(late_s, 0.0) / LAG_STEP_S)] += 1

    def quantile_s(self, share: float) -> float:
        left = share * self._steps.total()
        for step, count in sorted(self._steps.items()):
            left -= count
            if left <= 0:
                return round(step * LAG_STEP_S, 4)
        return 0.0


class Emulator:
    """Paces the run's timers to the clock, and carries frames between them and the broker."""

    def __init__(self, stage: Stage, broker: BrokerSettings) -> None:
        self._air, self._timers = stage.air, stage.timers
        self._prefix = broker.prefix
        self._origin_s = math.inf  # the clock's reading at scenario time 0
        self._alarm = Alarm(lambda: self._origin_s + self._timers.next_s(), self._catch_up)
        self._outbox: dict[str, list[frames.Frame]] = defaultdict(list)
        self._ids: dict[int, str] = {}
        self.lag = Lag()
        self.connected = asyncio.Event()
        self.connection = Connection(
            broker, f"radio-{broker.prefix[-12:]}", self._on_payload, self._on_state
        )
        self.connection.subscribe(frozenset({f"{broker.prefix}/b/#", f"{broker.prefix}/u/#"}))
        stage.air.receive = self._receive

    def admit(self, station: int, vehicle: bytes) -> str:
        """Put a vehicle on this radio, and give the prefix under which it hears."""
        self._air.stations[vehicle] = station
        self._ids[station] = vehicle.hex()
        return self._heard_prefix(station)

    def start(self) -> None:
        self._origin_s = time.monotonic() - self._timers.now_s
        self._alarm.rearm()

    def at_once(self, callback: Callable[..., object], *arguments: object) -> None:
        """Run something that came from outside at its place in scenario time."""
        self.at(time.monotonic() - self._origin_s, callback, *arguments)

    def at(self, due_s: float, callback: Callable[..., object], *arguments: object) -> None:
        self._timers.at(due_s, callback, *arguments)
        self._alarm.rearm()

    def close(self) -> None:
        self._alarm.close()

    def _heard_prefix(self, station: int) -> str:
        return f"{self._prefix}/heard/{station}"

    def _on_state(self, connected: bool) -> None:  # noqa: FBT001
        (self.connected.set if connected else self.connected.clear)()

    def _on_payload(self, topic: str, payload: bytes) -> None:
        kind, _, rest = topic[len(self._prefix) + 1 :].partition("/")
        place = rest.partition("/")[0]
        if self._origin_s != math.inf:
            receiver = bytes.fromhex(place) if kind == "u" else None
            self.at_once(self._transmit, frames.unpack(payload), place, receiver)

    def _transmit(self, sent: list[frames.Frame], cell: str, receiver: bytes | None) -> None:
        for frame in sent:
            if (sender := self._air.stations.get(frame.sender)) is not None:
                self._air.transmit(
                    sender, Broadcast(cell, frame) if receiver is None else Send(receiver, frame)
                )

    def _receive(self, receivers: list[int], transmission: Transmission) -> None:
        for receiver in receivers:
            prefix = self._heard_prefix(receiver)
            if isinstance(transmission, Broadcast):
                topic = topics.beacon_topic(prefix, transmission.cell, SENDER)
            else:
                topic = topics.unicast_topic(prefix, self._ids[receiver], SENDER)
            self._outbox[topic].append(transmission.frame)

    def _catch_up(self) -> None:
        due_s = self._timers.next_s()
        self._timers.run_until(time.monotonic() - self._origin_s)
        for topic, heard in self._outbox.items():
            for payload in frames.batches(heard):
                self.connection.publish(topic, payload)
        self._outbox.clear()
        self.lag.add(time.monotonic() - self._origin_s - due_s)
