"""Real agents on Mosquitto, with default settings, for the benchmarks to measure."""

import asyncio
import contextlib
import tempfile
import threading
from pathlib import Path

from motorcade import settings
from motorcade.vehicle.readings import Fix, Motion
from motorcade_hil.feeds import Feed
from tests.support.agents import Yard
from tests.support.brokers import serving
from tests.support.processes import wait_for

HERE = (48.005, 11.005)
SERVICES = """
import motorcade

@motorcade.service
def noop(_):
    return None

@motorcade.service
def spin(count):
    return sum(range(count))
"""


@contextlib.contextmanager
def desk():
    with (
        tempfile.TemporaryDirectory() as folder,
        serving("--backend", "mosquitto") as broker,
        Yard(Path(folder), broker.url) as yard,
    ):
        (yard.folder / "services.py").write_text(SERVICES)
        yard.port = broker.port
        yield yard


def driving(yard, name, **tables):
    """An agent that reads NMEA, and CAN through a DBC, ten times a second."""
    loop = asyncio.new_event_loop()
    feed, stop = loop.run_until_complete(Feed.open()), threading.Event()

    async def drive():
        while not stop.is_set():
            feed.send_fix(Fix(*HERE, 0.0, 90.0))
            feed.send_motion(Motion(0.0, 0.0, 0.0))
            await asyncio.sleep(0.1)
        await feed.close()

    thread = threading.Thread(target=loop.run_until_complete, args=[drive()])
    thread.start()
    yard.callback(thread.join)
    yard.callback(stop.set)
    sensors = {"gnss": settings.plain(feed.gnss_settings), "can": settings.plain(feed.can_settings)}
    agent = yard.start(name, **sensors, **tables)
    wait_for(lambda: agent.client.status().pose["yaw_rate_dps"] is not None)
    return agent
