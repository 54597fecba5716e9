"""Virtual time: every node in this process, deterministic by seed."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from motorcade.beacon.table import Heard
from motorcade.context import Context
from motorcade.effects import Broadcast
from motorcade.jobs import Outcome, Submission
from motorcade.services import load_services
from motorcade.status import Status
from motorcade.vehicle.readings import Fix, Motion
from motorcade.vehicle.state import VehicleState
from motorcade.wire.identity import Identity, verify
from motorcade_broker.authority import Authority
from motorcade_hil.air import Transmission
from motorcade_hil.runtimes.runtime import Stage
from motorcade_hil.runtimes.sim_vehicle import SimVehicle
from motorcade_hil.stations import stream

if TYPE_CHECKING:
    import can

ISSUED_S = 1_700_000_000  # a fixed date, so that even the certificates repeat with the seed


def _deaf(_heard: Heard) -> None:
    """What a vehicle that is down does with a beacon."""


class SimRuntime:
    """Drives production nodes directly. A beacon is decoded once and checked at most once."""

    boot_s = 0.1

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._timers = stage.timers
        self._seed = stage.scenario.seed
        count = len(stage.stations)
        self._authority = Authority.create(stream(self._seed, "keys").randbytes, ISSUED_S)
        self._identities: dict[int, Identity] = {}
        self._verify = functools.lru_cache(4096 + 16 * count)(verify)
        self._load_services = functools.cache(load_services)
        self._boots: Counter[int] = Counter()
        self._disks: dict[int, dict[str, bytes]] = defaultdict(dict)
        self._decoders: dict[tuple[int, bool], Any] = {}
        self._hear: list[Callable[[Heard], None]] = [_deaf] * count
        self._broker_up = True
        self._counters: Counter[str] = Counter()
        self.vehicles: dict[int, SimVehicle] = {}
        stage.air.receive = self._receive

    def open(self, stations: list[int]) -> None:
        for station in stations:
            self.boot(station)

    def run_until(self, end_s: float) -> None:
        self._timers.run_until(end_s)

    def boot(self, station: int) -> None:
        plan = self._stage.stations[station]
        if station not in self._identities:
            self._identities[station] = identity = self._authority.enroll(plan.name)
            self._stage.air.stations[identity.id] = station
        self._boots[station] += 1
        rng = stream(self._seed, "node", plan.name, self._boots[station])
        entropy = stream(self._seed, "entropy", plan.name, self._boots[station]).randbytes
        context = Context(self._identities[station], self._timers.now_s, rng, entropy, self._verify)
        node = plan.board.node(context, plan.settings, VehicleState())
        node.on_connection(connected=self._broker_up)
        services = self._load_services(plan.compute.services)
        self.vehicles[station] = SimVehicle(self._stage, plan, node, services, self._disks[station])
        self._hear[station] = node.table.hear

    def halt(self, station: int, *, crash: bool) -> None:
        self._hear[station] = _deaf
        vehicle = self.vehicles.pop(station)
        vehicle.halt(crash=crash)
        self._counters.update(vehicle.node.context.counters)

    def sense(self, station: int, fix: Fix | None, motion: Motion | None) -> None:
        state, now_s = self.vehicles[station].node.state, self._timers.now_s
        if fix is not None:
            state.on_fix(now_s, fix)
        if motion is not None:
            state.on_motion(now_s, motion)

    def replay(self, station: int, recorded: "bytes | can.Message") -> None:
        from motorcade.vehicle.nmea import NmeaDecoder
        from motorcade_hil.feeds import decoder_for

        key = station, isinstance(recorded, bytes)
        if key not in self._decoders:
            can = self._stage.stations[station].group.can
            self._decoders[key] = NmeaDecoder() if key[1] or can is None else decoder_for(can)
        if isinstance(recorded, bytes):
            for fix in self._decoders[key].feed(recorded):
                self.sense(station, fix, None)
        else:
            self.sense(station, None, self._decoders[key].decode(recorded))

    def submit(
        self, station: int, submission: Submission, then: Callable[[Outcome | None], None]
    ) -> None:
        self.vehicles[station].submit(submission, then)

    def status(self, station: int) -> Status | None:
        vehicle = self.vehicles.get(station)
        return None if vehicle is None else vehicle.node.status(self._timers.now_s)

    def set_broker(self, *, up: bool) -> None:
        self._broker_up = up
        for vehicle in self.vehicles.values():
            vehicle.node.on_connection(connected=up)

    def close(self) -> None:
        for vehicle in self.vehicles.values():
            self._counters.update(vehicle.node.context.counters)
        self.vehicles.clear()

    def facts(self) -> dict[str, Any]:
        return {
            "modelled": ["clock", "radio", "cpu", "sensors", "broker", "disk"],
            "lag": None,
            "counters": dict(sorted(self._counters.items())),
        }

    def _receive(self, receivers: list[int], transmission: Transmission) -> None:
        if not self._broker_up:
            return
        frame = transmission.frame
        if type(transmission) is Broadcast:
            heard, hear = Heard(frame.sender, frame, self._timers.now_s), self._hear
            for receiver in receivers:
                hear[receiver](heard)
        elif vehicle := self.vehicles.get(receivers[0]):
            vehicle.receive(frame)
