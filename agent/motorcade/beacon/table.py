"""The neighbour table. Hearing a beacon only queues it; decoding and checking wait for a need."""

import math
from collections import deque
from itertools import islice
from operator import attrgetter

from msgspec import Struct

from motorcade.context import Context
from motorcade.geo import METRES_PER_DEGREE
from motorcade.link.peers import Peer, Peers
from motorcade.wire import beacon as wire
from motorcade.wire import frames
from motorcade.wire.beacon import Beacon

LEASE_S = 2.0  # three beacons at the slowest rate that congestion control allows
MAX_UNFILED = 4096
MAX_STRANGERS = 1024
FALLBACKS = 3  # earlier beacons to try when the newest in a neighbour's name is forged
CLOCK_DRIFT = 2e-4


class Heard(Struct, gc=False):
    """One reception of a beacon, shared by all its receivers in virtual time."""

    sender: bytes
    frame: frames.Frame
    at_s: float
    _beacon: Beacon | None = None

    def beacon(self) -> Beacon | None:
        """What it claims; None if it is malformed."""
        if self._beacon is None:
            self._beacon = wire.decode(self.frame.body)
        return self._beacon


class Checked(Struct, gc=False):
    """A beacon that a peer is known to have sent, recently and not before."""

    heard: Heard
    beacon: Beacon
    tried: Heard  # the newest that a check was spent on, genuine or not


class NeighbourTable:
    """For each vehicle in reach, its newest beacon and its newest checked one."""

    def __init__(self, context: Context, peers: Peers) -> None:
        self._context = context
        self._peers = peers
        self._unfiled: deque[Heard] = deque(maxlen=MAX_UNFILED)
        self.hear = self._unfiled.append  # the hottest call of all, so no frame of Python
        self._recent: deque[Heard] = deque(maxlen=256)
        self._newest: dict[bytes, Heard] = {}
        self._checked: dict[bytes, Checked] = {}
        self._filed = 0
        self._swept_s = context.timers.now_s
        self.beacons_per_s = 0.0

    def newest(self) -> dict[bytes, Heard]:
        """The newest beacon in each name, unchecked; some may have expired since the sweep."""
        if unfiled := self._unfiled:
            self._filed += len(unfiled)
            newest = self._newest
            for heard in unfiled:
                newest[heard.sender] = heard
            self._newest.pop(self._context.identity.id, None)
            if self._peers.open:
                self._recent.extend(unfiled)
            unfiled.clear()
            if len(self._newest) > MAX_STRANGERS:
                self._drop_strangers()
        return self._newest

    def checked(self, vehicle: bytes) -> Checked | None:
        checked = self._checked.get(vehicle)
        if checked is not None and self._context.timers.now_s - checked.heard.at_s <= LEASE_S:
            return checked
        return None

    def check(self, peer: Peer) -> Checked | None:
        """Check the newest beacon in a peer's name, and give the newest that has passed."""
        newest = self.newest().get(peer.id)
        before = self._checked.get(peer.id)
        if newest is not None and (before is None or before.tried is not newest):
            if before is not None:
                before.tried = newest
            if not self._accept(peer, newest, newest):
                earlier = (h for h in reversed(self._recent) if h.sender == peer.id)
                any(
                    self._accept(peer, heard, newest) for heard in islice(earlier, 1, 1 + FALLBACKS)
                )
        return self.checked(peer.id)

    def count_within(self, lat: float, lon: float, range_m: float) -> int:
        """How many claim to be near. It only ever slows our beacons, so it may go unchecked."""
        reach = range_m / METRES_PER_DEGREE * wire.DEGREE
        north, east = lat * wire.DEGREE, lon * wire.DEGREE
        shrink, turn = math.cos(math.radians(lat)), 360 * wire.DEGREE
        count = 0
        for heard in self.newest().values():
            beacon = heard.beacon()
            if beacon is None or beacon.lat is None or beacon.lon is None:
                continue
            if -reach <= (dy := beacon.lat - north) <= reach:
                dx = math.remainder(beacon.lon - east, turn) * shrink
                count += dx * dx + dy * dy <= reach * reach
        return count

    def sweep(self) -> None:
        now_s = self._context.timers.now_s
        oldest_s = now_s - LEASE_S
        newest = self.newest()
        for vehicle in [heard.sender for heard in newest.values() if heard.at_s < oldest_s]:
            del newest[vehicle]
        # A checked beacon outlives its lease, because its counter is what shows up a replay.
        for vehicle in [vehicle for vehicle in self._checked if vehicle not in self._peers.open]:
            del self._checked[vehicle]
        self._context.counters["beacons.heard"] += self._filed
        self.beacons_per_s = self._filed / max(now_s - self._swept_s, 0.1)
        self._filed, self._swept_s = 0, now_s

    def _accept(self, peer: Peer, heard: Heard, newest: Heard) -> bool:
        context, frame = self._context, heard.frame
        before = self._checked.get(peer.id)
        if before is not None and before.heard is heard:
            return True
        late_s = heard.at_s - peer.boot_s - frame.counter / 1000
        beacon = heard.beacon()
        if frame.session != peer.session or late_s > LEASE_S + CLOCK_DRIFT * (
            heard.at_s - peer.met_s
        ):
            fault = "stale"
            self._peers.greet_if_quiet(peer.id)  # it may have rebooted, or been suspended
        elif (
            before is not None
            and before.heard.frame.session == frame.session
            and before.heard.frame.counter >= frame.counter
        ):
            fault = "replayed"
        elif beacon is None:
            fault = "malformed"
        elif context.verify(peer.certificate.public_key, frames.covered(frame), frame.signature):
            context.counters["beacons.checked"] += 1
            self._checked[peer.id] = Checked(heard, beacon, newest)
            return True
        else:
            fault = "forged"
        context.counters[f"dropped.{fault}"] += 1
        return False

    def _drop_strangers(self) -> None:
        """Strangers have a limit of their own, so a flood of them displaces no peer."""
        strangers = [h for h in self._newest.values() if h.sender not in self._peers.open]
        strangers.sort(key=attrgetter("at_s"))
        for heard in strangers[:-MAX_STRANGERS]:
            del self._newest[heard.sender]
            self._context.counters["dropped.strangers"] += 1
