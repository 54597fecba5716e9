"""One real agent: its memory, its CPU for each beacon heard, and a task's round trip."""

import asyncio
import contextlib
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

import psutil

import motorcade
from motorcade import effects, geo, settings
from motorcade.context import Context
from motorcade.jobs import Capacity
from motorcade.node import Node, NodeSettings
from motorcade.vehicle.readings import Fix, Motion
from motorcade.vehicle.state import VehicleState
from motorcade.wire import frames, topics
from motorcade_hil.feeds import Feed
from tests.support.agents import Yard, hears
from tests.support.brokers import Listener, connected, serving
from tests.support.processes import eventually

HERE = (48.005, 11.005)
NEIGHBOURS = 100
SECONDS = 5


def cpu_s(pid):
    """To the nanosecond, where psutil counts in ticks."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


async def driving(yard, exits, name):
    """An agent that reads NMEA, and CAN through a DBC."""
    feed = await Feed.open()
    exits.push_async_callback(feed.close)

    async def drive():
        while True:
            feed.send_fix(Fix(*HERE, 0.0, 90.0))
            feed.send_motion(Motion(0.0, 0.0, 0.0))
            await asyncio.sleep(0.1)

    exits.callback(asyncio.create_task(drive()).cancel)
    tables = {"gnss": settings.plain(feed.gnss_settings), "can": settings.plain(feed.can_settings)}
    agent = await asyncio.to_thread(yard.start, name, **tables)
    await eventually(lambda: agent.client.status().pose["yaw_rate_dps"] is not None)
    return agent


def crowd(yard):
    """A second of beacons from production nodes, as (topic, payload)."""
    beacons, rng = [], random.Random(1)
    for number in range(NEIGHBOURS):
        identity = yard.authority.enroll(f"n{number}")
        state = VehicleState(geo.moved(*HERE, rng.uniform(-70, 70), rng.uniform(-70, 70)))
        node = Node(Context(identity, 0.0, rng, os.urandom), NodeSettings(), state)
        node.on_capacity(Capacity(("echo@1", "fingerprint@1")))
        while (due_s := node.wake_at_s()) < 1:
            node.wake(due_s)
            beacons += [
                (due_s, topics.beacon_topic("motorcade", sent.cell, identity.id.hex()), sent.frame)
                for sent in node.take_effects()
                if isinstance(sent, effects.Broadcast)
            ]
    beacons.sort(key=lambda beacon: beacon[0])
    return [(topic, frames.pack([frame])) for _, topic, frame in beacons]


async def cpu_per_beacon_s(yard, agent):
    beacons = crowd(yard)
    before_s = cpu_s(agent.pid)
    await asyncio.sleep(SECONDS)
    idle_s = cpu_s(agent.pid) - before_s
    async with connected(Listener(yard.url, "crowd")) as sender:
        received = agent.client.status().shell["broker"]["received"]
        before_s, start_s = cpu_s(agent.pid), time.monotonic()
        for number, beacon in enumerate(beacons * SECONDS):
            sender.publish(*beacon)
            await asyncio.sleep(start_s + number / len(beacons) - time.monotonic())
        busy_s = cpu_s(agent.pid) - before_s
    received = agent.client.status().shell["broker"]["received"] - received
    return idle_s / SECONDS, (busy_s - idle_s) / received


async def round_trips_s(socket, size_bytes, count):
    data, delays_s = os.urandom(size_bytes), []
    async with motorcade.Client(socket) as client:
        for _ in range(count + 10):
            start_s = time.perf_counter()
            result = await client.run("echo", data)
            delays_s.append(time.perf_counter() - start_s)
            assert result.offloaded
            assert result.value == data
    return sorted(delays_s[10:])


async def measure(yard):
    async with contextlib.AsyncExitStack() as exits:
        agent = await driving(yard, exits, "car")
        idle, beacon_s = await cpu_per_beacon_s(yard, agent)
        process = psutil.Process(agent.pid)
        resident = [one.memory_info().rss / 2**20 for one in (process, *process.children())]
        print(
            "resident, with GNSS and CAN through a DBC: {:.1f} MiB; a worker {:.1f}".format(
                *resident
            )
        )
        print(f"CPU while only beaconing: {idle:.1%} of a core")
        print(f"CPU for each beacon heard, at 1,000 a second: {beacon_s * 1e6:.0f} us")
        app = yard.start("app", gnss={"fixed_position": HERE}, compute={"services": []})
        await asyncio.sleep(2.5)  # the crowd expires
        await eventually(lambda: hears(app, "echo@1"))
        for size_bytes, count in ((100, 1000), (100_000, 1000), (1_000_000, 100), (10_000_000, 10)):
            delays_s = await round_trips_s(app.socket, size_bytes, count)
            p50, p99 = statistics.median(delays_s) * 1000, delays_s[int(0.99 * count)] * 1000
            print(
                f"echo of {size_bytes:>10,} bytes on a neighbour: p50 {p50:.2f} ms, p99 {p99:.2f} ms"
            )


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        serving("--backend", "mosquitto") as broker,
        Yard(Path(folder), broker.url) as yard,
    ):
        asyncio.run(measure(yard))


if __name__ == "__main__":
    main()
