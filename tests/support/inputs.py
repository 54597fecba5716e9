"""Running the vehicle's inputs in a test."""

import asyncio
from contextlib import asynccontextmanager

from motorcade.vehicle.readings import Fix
from motorcade_hil.feeds.encoding import sentences

NOON_S = 1_700_049_600.0  # 2023-11-15 12:00:00 UTC


def epoch(number, period_s=1.0):
    """The RMC and GGA of a car that drives north from 48 N, 11 E."""
    at_s = number * period_s
    return sentences(Fix(48 + at_s * 1e-4, 11.0, 11.1, 0.0, NOON_S + at_s, 500.0))


@asynccontextmanager
async def running(*inputs):
    tasks = [asyncio.create_task(one.run()) for one in inputs]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if not isinstance(outcome, asyncio.CancelledError):
                raise AssertionError(f"an input stopped by itself: {outcome!r}")  # noqa: TRY004
