"""The modelled board: how fast it is, and what a dishonest one says of that."""

import struct

from msgspec import Struct

from motorcade.beacon.sender import Advert
from motorcade.context import Context
from motorcade.errors import InputError
from motorcade.link.peers import Peer
from motorcade.node import Node, NodeSettings
from motorcade.offload import policies
from motorcade.offload.policy import Policy
from motorcade.vehicle.state import VehicleState
from motorcade.wire.tasks import Offer
from motorcade_hil.committee.settings import Treason

# A synthetic task opens with this and its true work, which only the modelled CPU reads.
WORK_MARK = b"true cycles:"
WORK = struct.Struct(">d")
LIE = 2.5
ORACLE = "oracle"

policies.register(ORACLE, "motorcade_hil.comparing.oracle:Oracle")


class Board(Struct, frozen=True):
    """One station's CPU."""

    cpu_hz: float
    own_load: tuple[float, float]
    load_seed: int
    cycles_per_bit: float
    service_s: dict[str, float]
    lies: bool
    cheat_share: float = 0.0  # of the results that it gives others, which are wrong
    treason: Treason | None = None  # as a member of a committee

    def cycles(self, service: str, payload: bytes) -> float:
        if (seconds := self.service_s.get(service.partition("@")[0])) is not None:
            return seconds * self.cpu_hz
        start = payload.find(WORK_MARK, 0, 32) + len(WORK_MARK)
        if start >= len(WORK_MARK) and len(payload) >= start + WORK.size:
            return float(WORK.unpack_from(payload, start)[0])
        return 8 * len(payload) * self.cycles_per_bit

    def node(
        self,
        context: Context,
        settings: NodeSettings,
        state: VehicleState,
        policy: Policy | None = None,
    ) -> Node:
        if policy is None and settings.offload.policy.lower() == ORACLE:
            raise InputError('offload.policy: the oracle needs fleet.runtime = "sim"')
        node = (Liar if self.lies else Node)(context, settings, state, policy)
        if self.cheat_share or self.treason:
            from motorcade_hil.committee.corruption import corrupt

            corrupt(node, self.cheat_share, self.treason)
        return node


class Liar(Node):
    """Overstates its speed, hides its load and queue, and is never too busy."""

    def __init__(
        self, context: Context, settings: NodeSettings, state: VehicleState, policy: Policy | None
    ) -> None:
        super().__init__(context, settings, state, policy)
        honest = self.server.refusal

        def refusal(peer: Peer, offer: Offer) -> str | None:
            reason = honest(peer, offer)
            return None if reason in {"busy", "own-share"} else reason

        self.server.refusal = refusal  # type: ignore[method-assign]

    def advert(self) -> Advert:
        advert = super().advert()
        advert.capacity_mhz = round(advert.capacity_mhz * LIE)
        advert.load_percent = advert.queue = 0
        return advert
