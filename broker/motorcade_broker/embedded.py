"""The embedded broker: amqtt, which needs nothing but Python."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import AsyncIterator
from functools import partial

from amqtt.broker import Broker


@contextlib.asynccontextmanager
async def running(listener: socket.socket) -> AsyncIterator["asyncio.Future[None]"]:
    """Entered once the broker takes clients on the bound socket `listener`."""
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)
    logging.getLogger("transitions").setLevel(logging.CRITICAL)
    broker = Broker(
        {
            "listeners": {"default": {"type": "external"}},
            "plugins": {
                "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}
            },
        }
    )
    await broker.start()
    # asyncio sets TCP_NODELAY on each socket that it accepts.
    server = await asyncio.start_server(
        partial(broker.stream_connected, listener_name="default"), sock=listener
    )
    try:
        yield asyncio.get_running_loop().create_future()
    finally:
        server.close()
        await broker.shutdown()
