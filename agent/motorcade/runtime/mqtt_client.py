"""aiomqtt's client for one connection, with no task or queue between a message and its handler.

This is the only file that reaches inside aiomqtt and paho.
"""

import asyncio
import math
import socket
import time
from collections.abc import Callable
from typing import Any

import aiomqtt

from motorcade.runtime.broker_settings import Endpoint
from motorcade.runtime.broker_socket import PUBLISH, BufferedSocket

# A silent broker is pinged after this long, and given up after as long again.
KEEPALIVE_S = 4


class DirectClient(aiomqtt.Client):
    """Speaks MQTT over a connected socket. `lost` holds the cause once that has ended."""

    def __init__(
        self,
        link: socket.socket,
        endpoint: Endpoint,
        client_id: str,
        on_message: Callable[[str, bytes], None],
        on_drained: Callable[[], None],
    ) -> None:
        super().__init__(
            endpoint.host,
            endpoint.port,
            username=endpoint.username,
            password=endpoint.password,
            identifier=client_id,
            keepalive=KEEPALIVE_S,
            timeout=math.inf,
        )
        self.lost: asyncio.Future[Exception] = self._loop.create_future()
        self._socket = BufferedSocket(link, on_drained, self.fail)
        self.unsent = self._socket.unsent
        self._deliver = on_message
        paho: Any = self._client
        paho._create_socket = lambda: self._socket  # noqa: SLF001
        paho.on_message = lambda _, __, message: on_message(message.topic, message.payload)
        # Besides what the socket reports, paho hangs up on silence and on bytes that are not MQTT.
        paho.on_disconnect = lambda _, __, ___, reason, ____: self.fail(
            TimeoutError() if reason == "Keep alive timeout" else ValueError(str(reason))
        )
        # Without these paho writes at once, and builds no objects to report that it has.
        paho.on_publish = paho.on_socket_register_write = paho.on_socket_unregister_write = None
        paho.on_socket_open = paho.on_socket_close = None
        paho.disable_logger()

    async def open(self) -> None:
        """Send CONNECT, and wait for the broker to accept it."""
        self._client.connect(self._hostname, self._port, self._keepalive)
        self._loop.add_reader(self._socket.fileno(), self._read)
        self._misc_task = self._loop.create_task(self._misc_loop())
        await self._connected

    def send(self, topic: str, payload: bytes) -> None:
        """Publish at QoS 0. What the kernel has no room for is left in `unsent`."""
        self.send_all([(topic, payload)])

    def send_all(self, messages: list[tuple[str, bytes]]) -> None:
        """`send` each, without the objects and the system call that paho spends on every one."""
        paho: Any = self._client
        packets = bytearray()
        for topic, payload in messages:
            name = topic.encode()
            packets.append(PUBLISH)
            paho._pack_remaining_length(packets, 2 + len(name) + len(payload))  # noqa: SLF001
            packets += len(name).to_bytes(2, "big") + name
            packets += payload
        self._socket.send(packets)

    def fail(self, cause: Exception) -> None:
        if not self.lost.done():
            self.lost.set_result(cause)

    def close(self) -> None:
        if self._misc_task:
            self._misc_task.cancel()
        if self._connected.done() and not self._connected.cancelled():
            self._connected.exception()  # seen, so that asyncio does not log it
        self._client.disconnect()
        self._socket.close()

    def _read(self) -> None:
        read_packet, pending = self._client.loop_read, self._socket.pending
        # A broker that is sending is alive, even if its answer to a ping is behind a backlog.
        self._client._last_bytes_received = time.monotonic()  # noqa: SLF001
        try:
            self._socket.fill()
            while pending():
                if not self._client._in_packet["command"]:  # noqa: SLF001  (between packets)
                    for topic, payload in self._socket.whole_messages():
                        self._deliver(topic, payload)
                if pending() and (read_packet() or self.lost.done()):
                    return
        except Exception as error:  # noqa: BLE001  (paho raises many kinds on bytes that are not MQTT)
            self.fail(error)
