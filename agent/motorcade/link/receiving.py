"""Puts fragments together, and hands each message on once."""

from motorcade.bounds import put_newest
from motorcade.context import Context
from motorcade.link.peers import Peer, Peers
from motorcade.wire.messages import MAX_FRAGMENTS, Ack, Fragment, Poll

MAX_MESSAGE_BYTES = 17 << 20
MAX_HELD_BYTES = 40 << 20
MAX_PARTIALS = 1024
MAX_REMEMBERED = 4096
FRAGMENT_OVERHEAD_BYTES = 128  # what holding one costs, so that empty ones are not free
IDLE_S = 3.0

_Key = tuple[bytes, int]  # our challenge names the channel; the other is the transfer's number


class _Partial:
    def __init__(self, count: int) -> None:
        self.count = count
        self.pieces: dict[int, bytes] = {}
        self.first_missing = 0
        self.held = 0  # as in an Ack
        self.size_bytes = 0
        self.grown_s = 0.0


class Receiver:
    """Messages that have arrived in part, and the numbers of those that are whole."""

    def __init__(self, context: Context, peers: Peers) -> None:
        self._context = context
        self._peers = peers
        self._partials: dict[_Key, _Partial] = {}
        self._whole: dict[_Key, None] = {}
        self._held_bytes = 0

    def on_fragment(self, peer: Peer, fragment: Fragment) -> bytes | None:
        """The whole message, when this fragment completes it."""
        key = peer.our_challenge, fragment.transfer
        data = None if key in self._whole else self._add(key, fragment)
        if data is not None:
            put_newest(self._whole, key, None, MAX_REMEMBERED)
        if fragment.burst or data is not None:
            self.on_poll(peer, Poll(fragment.transfer, fragment.burst))
        return data

    def on_poll(self, peer: Peer, poll: Poll) -> None:
        key = peer.our_challenge, poll.transfer
        first_missing, held = 0, b""
        if key in self._whole:
            first_missing = MAX_FRAGMENTS
        elif partial := self._partials.get(key):
            first_missing = partial.first_missing
            held = partial.held.to_bytes(256, "little").rstrip(b"\0")
        self._peers.tell(peer, Ack(poll.transfer, poll.burst, first_missing, held))

    def sweep(self) -> None:
        oldest_s = self._context.timers.now_s - IDLE_S
        for key in [key for key, part in self._partials.items() if part.grown_s < oldest_s]:
            self._discard(key)

    def _add(self, key: _Key, fragment: Fragment) -> bytes | None:
        if fragment.count == 1:
            return fragment.data
        partial = self._partials.get(key) or _Partial(fragment.count)
        ahead = fragment.index - partial.first_missing
        if fragment.index in partial.pieces or fragment.index >= partial.count or ahead >= 2048:
            return None
        cost = len(fragment.data) + FRAGMENT_OVERHEAD_BYTES
        overhead = FRAGMENT_OVERHEAD_BYTES * len(partial.pieces)
        if (
            self._held_bytes + cost > MAX_HELD_BYTES
            or partial.size_bytes - overhead > MAX_MESSAGE_BYTES
            or (not partial.pieces and len(self._partials) >= MAX_PARTIALS)
        ):
            self._context.counters["dropped.reassembly_full"] += 1
            return None
        self._partials[key] = partial
        partial.pieces[fragment.index] = fragment.data
        partial.size_bytes += cost
        self._held_bytes += cost
        partial.grown_s = self._context.timers.now_s
        partial.held |= 1 << ahead
        while partial.held & 1:
            partial.held >>= 1
            partial.first_missing += 1
        if partial.first_missing < partial.count:
            return None
        self._discard(key)
        return b"".join([partial.pieces[index] for index in range(partial.count)])

    def _discard(self, key: _Key) -> None:
        self._held_bytes -= self._partials.pop(key).size_bytes
