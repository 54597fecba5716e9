"""A task's round trip, tasks a second, and memory, against Dask and a bare MQTT echo."""

import asyncio
import contextlib
import logging
import os
import socket
import subprocess
import sys
import time

import distributed
import paho.mqtt.client as mqtt
import psutil

import motorcade
from benchmarks.desk import HERE, desk, driving
from benchmarks.side_by_side import in_turns, latencies, quantiles, row, spread
from tests.support.agents import hears
from tests.support.processes import wait_for

DATA = os.urandom(100_000)
ROUNDS = 5
BATCH = 400
NO_DELAY = tuple(map(int, (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)))
ECHO = f"""
import sys, paho.mqtt.client as mqtt
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.on_message = lambda client, _, message: client.publish("floor/back", message.payload)
client.on_subscribe = lambda *_: print(flush=True)
client.connect("127.0.0.1", int(sys.argv[1]))
client.socket().setsockopt(*{NO_DELAY})
client.subscribe("floor/there")
client.loop_forever()
"""


def proportional_mib(*pids):
    return sum(psutil.Process(pid).memory_full_info().pss for pid in pids) / 2**20


@contextlib.contextmanager
def bare_echo(port):
    """A function that sends the data to another process and waits for it to come back."""
    back = []
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_message = lambda *_: back.append(None)
    client.connect("127.0.0.1", port)
    client.socket().setsockopt(*NO_DELAY)
    client.subscribe("floor/back")

    def echo():
        client.publish("floor/there", DATA)
        while not back:
            client.loop()
        back.clear()

    with subprocess.Popen([sys.executable, "-c", ECHO, str(port)], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        try:
            yield echo
        finally:
            other.kill()


@contextlib.contextmanager
def dask():
    """One worker process with one thread, as ours has. The scheduler lives in this process."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


async def round_trips(path, service, data, count):
    delays_ms = []
    async with motorcade.Client(path) as client:
        for _ in range(count):
            start_s = time.perf_counter()
            result = await client.run(service, data)
            delays_ms.append((time.perf_counter() - start_s) * 1000)
            assert result.offloaded
    return quantiles(delays_ms)


def per_second(run_batch):
    batch = [os.urandom(8) + DATA[8:] for _ in range(BATCH)]
    start_s = time.perf_counter()
    assert len(run_batch(batch)) == BATCH
    return {"rate": BATCH / (time.perf_counter() - start_s)}


def main():
    with desk() as yard, dask() as peer, bare_echo(yard.port) as floor:
        server = driving(yard, "server", compute={"services": ["echo", "services.py"]})
        family = [server.pid, *server.client.status().shell["workers"]["pids"]]
        (dask_pid,) = peer.run(os.getpid).values()
        idle = [proportional_mib(*family)], "a Dask worker", [proportional_mib(dask_pid)], "MiB"
        row("Agent (CAN and GNSS open) and an idle worker, proportional set", *idle, at_most=0.7)
        resident = (psutil.Process(pid).memory_info().rss / 2**20 for pid in family)
        print("    resident: the agent {:.1f} MiB, the worker {:.1f} MiB".format(*resident))

        app = yard.start("app", gnss={"fixed_position": HERE}, compute={"services": []})
        wait_for(lambda: hears(app, "noop@1"))
        functions = {"noop": lambda _: None, "echo": lambda data: data}

        def compared(service, data, count):
            def theirs():
                return peer.submit(functions[service], data, pure=False).result()

            contenders = {
                "ours": lambda: asyncio.run(round_trips(app.socket, service, data, count)),
                "blocking": lambda: latencies(lambda: app.client.run(service, data), count),
                "dask": lambda: latencies(theirs, count),
                "floor": lambda: latencies(floor, count),
            }
            in_turns(1, **contenders)
            return in_turns(ROUNDS, **contenders)

        for figure, of in compared("noop", DATA, 200).items():
            work = f"No-op task, 100 KB, to a neighbour's worker and back, {figure}"
            row(work, of["ours"], "Dask", of["dask"], "ms", at_most=1 / 5)
            print(f"    BlockingClient {spread(of['blocking'], 'ms')}")
            print(f"    the floor, a bare MQTT echo, {spread(of['floor'], 'ms')}")

        def our_batch(batch):
            return [result for result in app.client.map("noop", batch) if result.offloaded]

        def their_batch(batch):
            return peer.gather(peer.map(functions["noop"], batch, pure=False))

        of = in_turns(
            ROUNDS, ours=lambda: per_second(our_batch), dask=lambda: per_second(their_batch)
        )["rate"]
        row("The same in a batch", of["ours"], "Dask", of["dask"], "tasks/s", at_least=4)

        for size_bytes, count in ((100, 100), (100_000, 50), (1_000_000, 10), (10_000_000, 3)):
            of = compared("echo", os.urandom(size_bytes), count)["p50"]
            row(f"Echo of {size_bytes:,} bytes, p50", of["ours"], "Dask", of["dask"], "ms")


if __name__ == "__main__":
    main()
