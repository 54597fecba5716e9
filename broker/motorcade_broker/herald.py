"""Hands the newest bulletin to a running fleet, through its broker."""

import asyncio
import contextlib
import os
import tempfile
from pathlib import Path

from motorcade.errors import InputError
from motorcade.runtime import identity_files
from motorcade.runtime.broker_settings import BrokerSettings
from motorcade.runtime.mqtt import Connection
from motorcade.wire import beacon, frames, topics
from motorcade.wire.identity import short_hash
from motorcade_broker.fleet import Fleet

ROUND_S = 0.5
LEAST_ROUNDS, MOST_ROUNDS = 5, 20  # the broker may restart meanwhile, for its own list


class Herald:
    """Speaks as the authority, with a TLS key that is made for the occasion and thrown away."""

    def __init__(self, fleet: Fleet, broker: BrokerSettings) -> None:
        authority = fleet.authority
        self._prefix, self._number = broker.prefix, authority.listed.number
        frame = frames.bulletin_frame(authority.key.public_key, self._number, authority.bulletin)
        self._payload, self._id = frames.pack([frame]), short_hash(authority.key.public_key)
        self._members = fleet.members.keys() - {each.hex() for each in authority.listed.revoked}
        self._heard: dict[str, int] = {}  # the number in each member's newest beacon
        with tempfile.TemporaryDirectory() as folder:
            key = identity_files.ensure_tls_key(Path(folder))
            fleet.write_tls_certificates(Path(folder), fleet.tls.certify_vehicle(self._id, key))
            self._connection = Connection(
                broker, os.urandom(8).hex(), self._on_beacon, lambda _: None, Path(folder)
            )
        self._connection.subscribe(frozenset({topics.beacon_topic(self._prefix, "+", "+")}))

    async def proclaim(self) -> set[str]:
        """The members whose beacons now show the bulletin. Raises InputError without a broker."""
        await self._reach_broker()
        running = asyncio.ensure_future(self._connection.run())
        for done in range(MOST_ROUNDS):
            await asyncio.sleep(ROUND_S)
            informed = {one for one, number in self._heard.items() if number >= self._number}
            if done >= LEAST_ROUNDS and informed == self._heard.keys():
                break
            for member in self._members - informed:
                topic = topics.unicast_topic(self._prefix, member, self._id.hex())
                self._connection.publish(topic, self._payload)
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running
        return informed

    async def _reach_broker(self) -> None:
        """The revocation itself may have the broker restarting just now."""
        for _ in range(LEAST_ROUNDS):
            with contextlib.suppress(InputError):
                return await self._connection.check()
            await asyncio.sleep(ROUND_S)
        return await self._connection.check()

    def _on_beacon(self, _topic: str, payload: bytes) -> None:
        for frame in frames.unpack(payload):
            if frame.sender.hex() in self._members and (said := beacon.decode(frame.body)):
                self._heard[frame.sender.hex()] = said.bulletin or 0
