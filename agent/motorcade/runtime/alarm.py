"""Wakes something that keeps its own timers, on the event loop."""

import asyncio
import math
from collections.abc import Callable


class Alarm:
    """Calls `ring` at the loop time that `next_s` names. Call `rearm` when that may be sooner."""

    def __init__(self, next_s: Callable[[], float], ring: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._next_s = next_s
        self._ring = ring
        self._handle: asyncio.TimerHandle | None = None
        self._due_s = math.inf

    def rearm(self) -> None:
        due_s = self._next_s()
        if due_s < self._due_s:
            if self._handle is not None:
                self._handle.cancel()
            self._due_s, self._handle = due_s, self._loop.call_at(due_s, self._fire)

    def close(self) -> None:
        self._due_s = -math.inf
        if self._handle is not None:
            self._handle.cancel()

    def _fire(self) -> None:
        self._due_s, self._handle = math.inf, None
        try:
            self._ring()
        finally:
            self.rearm()
