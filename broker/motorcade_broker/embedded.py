"""The embedded broker: amqtt, which needs nothing but Python.

As it comes, amqtt passes each message through queues without limits, tries every filter on it,
and formats its payload for a debug log that is off. Here it keeps the protocol, the sessions and
the subscriptions, while a message goes straight to its receivers' bounded buffers, at QoS 0.
"""

import asyncio
import contextlib
import functools
import logging
import socket
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.mqtt.publish import PublishPacket

from motorcade.runtime.broker_settings import MAX_PACKET_BYTES

MAX_QUEUED_BYTES = 8 << 20  # for each client that reads too slowly
_CONFIGURATION = {
    "listeners": {"default": {"type": "external"}},
    "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
}


class _Reader(StreamReaderAdapter):  # type: ignore[misc]
    async def read(self, n: int = -1) -> bytes:
        if n > MAX_PACKET_BYTES:
            raise ValueError("packet too large")  # amqtt then drops the client, as Mosquitto does
        data: bytes = await self._reader.readexactly(n)
        return data


class _Writer(StreamWriterAdapter):  # type: ignore[misc]
    def offer(self, packet: bytes) -> None:
        """A client that reads too slowly loses messages, and delays nobody else."""
        transport = self._writer.transport
        if transport.get_write_buffer_size() < MAX_QUEUED_BYTES and not transport.is_closing():
            self.write(packet)


class _DirectBroker(Broker):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(_CONFIGURATION)
        self._filters = functools.lru_cache(maxsize=1 << 15)(self._find_filters)

    def _find_filters(self, topic: str) -> list[str]:
        return [each for each in self.subscriptions if self._matches(topic, each)]

    async def add_subscription(self, subscription: tuple[str, int], session: object) -> int:
        granted: int = await super().add_subscription((subscription[0], 0), session)
        self._filters.cache_clear()
        return granted

    async def retain_message(self, *_: object) -> None:
        """Nothing is kept."""

    async def _broadcast_message(self, _: object, topic: str, data: bytes, *__: object) -> None:
        self._relay(topic, data)

    async def _initialize_client_session(self, *connection: object) -> tuple[Any, Any]:
        handler, session = await super()._initialize_client_session(*connection)
        # amqtt arms a timer for every packet, and does nothing when one runs out.
        session.keep_alive = 0
        acknowledge_and_queue = handler.handle_publish

        def handle_publish(packet: PublishPacket) -> Coroutine[Any, Any, None]:
            if packet.qos:
                return acknowledge_and_queue(packet)  # type: ignore[no-any-return]
            # Not in the task, which amqtt cancels if the sender leaves at once.
            self._relay(packet.topic_name, packet.data)
            return _nothing()

        handler.handle_publish = handle_publish
        return handler, session

    def _relay(self, topic: str, data: bytes) -> None:
        if not topic or "+" in topic or "#" in topic:
            return
        receivers = {
            session.client_id
            for each in self._filters(topic)
            for session, _ in self.subscriptions.get(each, ())
        }
        if receivers:
            packet = PublishPacket.build(topic, data, None, False, 0, False).to_bytes()
            for client_id in receivers & self.sessions.keys():
                if writer := self.sessions[client_id][1].writer:
                    writer.offer(packet)


async def _nothing() -> None:
    pass


@contextlib.asynccontextmanager
async def running(listener: socket.socket) -> AsyncIterator["asyncio.Future[None]"]:
    """Entered once the broker takes clients on the bound socket `listener`."""
    for name in ("amqtt", "transitions"):  # they report each client that leaves as an error
        logging.getLogger(name).setLevel(logging.CRITICAL)
    broker = _DirectBroker()
    clients: set[asyncio.StreamWriter] = set()

    async def serve_client(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        clients.add(writer)
        try:
            await broker.external_connected(_Reader(reader), _Writer(writer), "default")
        except (Exception, asyncio.CancelledError):
            logging.getLogger(__name__).debug("dropped a client", exc_info=True)
        finally:
            clients.remove(writer)
            writer.transport.abort()

    # asyncio sets TCP_NODELAY on each socket that it accepts; they inherit the keep-alive.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    await broker.start()
    server = await asyncio.start_server(serve_client, sock=listener, backlog=1024)
    try:
        yield asyncio.get_running_loop().create_future()
    finally:
        server.close()
        for writer in clients:  # or amqtt would wait for a stalled one to read
            writer.transport.abort()
        await broker.shutdown()
