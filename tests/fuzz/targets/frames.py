"""What a vehicle can be sent: any payload by anyone, and any message by an enrolled vehicle.

The fleet is the fault simulation's, in mid-run, so a message finds tasks, votes and a negotiation.
"""

from types import SimpleNamespace

import msgspec

from motorcade.wire import frames, sealing
from tests.faults import checks
from tests.faults.world import World

PAYLOAD, BEACON, HELLO, SEALED = range(4)
INPUTS_PER_WORLD = 300  # so a finding may depend on the inputs before it
_state = SimpleNamespace(world=None, inputs=0)


def _world():
    world = World(0)
    world.vehicles[3].treason = None
    world.start()
    world.timers.at(0.6, world.learn)
    for vehicle in world.vehicles:
        world.timers.at(1.4, world.submit, vehicle)
    world.advance(1.45)
    return world


def seeds():
    """One message of each type that a run sends, and its frames."""
    found, seal = {}, sealing.Cipher.seal

    def noting(cipher, plain):
        inner = msgspec.msgpack.decode(plain[1:])[-1] if plain[0] == 4 else b"\x04"
        found.setdefault(plain[0], plain)
        found.setdefault(inner[0], inner)
        return seal(cipher, plain)

    sealing.Cipher.seal = noting
    try:
        world = _world()
        world.advance(5)
    finally:
        sealing.Cipher.seal = seal
    by_kind = {frame.kind: frame for frame in world.recorded}
    yield bytes([PAYLOAD]) + frames.pack(list(by_kind.values()))
    yield bytes([BEACON]) + by_kind[frames.BEACON].body
    yield bytes([HELLO]) + by_kind[frames.HELLO].body
    yield from (bytes([SEALED]) + plain for plain in found.values())


def run(data):
    if _state.inputs % INPUTS_PER_WORLD == 0:
        _state.world = _world()
    _state.inputs += 1
    world, kind, body = _state.world, sum(data[:1]) % 4, data[1:]
    sender = world.vehicles[3]  # a member, so that its votes and calls are heeded
    context = sender.node.context
    for victim in world.vehicles[:2]:  # the server of a learning task, and one who trains
        if kind == PAYLOAD:
            received = frames.unpack(body)
        elif kind == SEALED:
            sealed = sender.node.link.peers.open[victim.id].cipher.seal(body)
            received = [frames.Frame(1, frames.SEALED, sender.id, context.session, *sealed, b"")]
        else:
            received = [context.signed_frame(kind, body)]
        for frame in received:
            victim.hear(frame)
        if kind == BEACON:
            victim.node.table.check(victim.node.link.peers.open[sender.id])
            victim.node.status(world.timers.now_s)
    world.advance(0.004)
    checks.always(world)
