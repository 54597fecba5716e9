"""Any interface of python-can, in a thread of its own: drivers block, in opening and in reading."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import can
from msgspec.structs import asdict

from motorcade.errors import InputError
from motorcade.runtime.inputs.supervision import cause_of
from motorcade.settings import unknown
from motorcade.vehicle.frames import CanDecoder
from motorcade.vehicle.settings import CanSettings

MAX_WAITING_FRAMES = 1024
WAKE_S = 0.05  # how soon a quiet reader sees a frame to send, or that it should stop


class Adapter:
    """`INTERFACE:CHANNEL`. Filters go to the driver, and so for SocketCAN to the kernel."""

    def __init__(self, settings: CanSettings, decoder: CanDecoder) -> None:
        interface, _, channel = str(settings.source).partition(":")
        interface = interface.lower()
        if interface not in can.VALID_INTERFACES:
            cause = unknown("CAN interface", interface, can.VALID_INTERFACES)
            raise InputError(f"{settings.source}: {cause}")
        if not channel:  # which SocketCAN would take as every bus
            raise InputError(f"{settings.source}: expected INTERFACE:CHANNEL, as in socketcan:can0")
        self._options: dict[str, Any] = {
            **({"fd": True} if interface == "socketcan" else {}),  # classic frames come as well
            **({"bitrate": settings.bitrate} if settings.bitrate else {}),
            **settings.options,
            "interface": interface,
            "channel": int(channel) if channel.isdecimal() else channel,
            "can_filters": [asdict(match) for match in decoder.matches],
            "ignore_config": True,
        }
        # The drivers log at every attempt what they also raise, which is logged once from here.
        logging.getLogger("can").setLevel(logging.CRITICAL)
        self._outgoing: deque[can.Message] = deque(maxlen=1)
        self.dropped = 0

    async def read(
        self, opened: Callable[[], None], deliver: Callable[[can.Message], None]
    ) -> None:
        loop = asyncio.get_running_loop()
        failed: asyncio.Future[Exception] = loop.create_future()
        waiting: deque[can.Message] = deque(maxlen=MAX_WAITING_FRAMES)
        stop = threading.Event()
        called = False

        def fail(error: Exception) -> None:
            if not failed.done():
                failed.set_result(error)

        def drain() -> None:
            nonlocal called
            called = False
            try:
                for _ in range(0 if failed.done() else len(waiting)):
                    deliver(waiting.popleft())
            except Exception as error:  # noqa: BLE001  (raised again below)
                fail(error)

        def pass_on(frame: can.Message) -> None:
            nonlocal called
            self.dropped += len(waiting) == MAX_WAITING_FRAMES
            waiting.append(frame)
            if not called:
                called = True
                loop.call_soon_threadsafe(drain)

        def work() -> None:
            try:
                with can.Bus(**self._options) as bus:
                    loop.call_soon_threadsafe(opened)
                    self._pump(bus, pass_on, stop)
            except Exception as error:  # noqa: BLE001  (each driver has errors of its own)
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(fail, OSError(cause_of(error)))

        threading.Thread(target=work, name="can", daemon=True).start()
        try:
            raise await failed
        finally:
            stop.set()

    def send(self, frame: can.Message) -> None:
        self._outgoing.append(frame)

    def _pump(
        self, bus: can.BusABC, pass_on: Callable[[can.Message], None], stop: threading.Event
    ) -> None:
        while not stop.is_set():
            if self._outgoing:
                bus.send(self._outgoing.popleft(), WAKE_S)
            if (frame := bus.recv(WAKE_S)) is not None:
                pass_on(frame)
