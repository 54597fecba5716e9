"""An agent under ten times the beacons that it is meant for, half of them garbage.

The other half are well formed, and claim that a fast server is a metre away: some in made-up
names, and some in the name of the real server. Each travels in an MQTT message of its own.
"""

import argparse
import asyncio
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from msgspec import structs

import motorcade
from motorcade.services.basic import fingerprint
from motorcade.wire import beacon, frames
from tests.support.agents import Yard
from tests.support.brokers import Listener, connected, serving
from tests.support.processes import eventually

STATED_PER_S = 1000  # docs/limits.md
BATCH_S = 0.02


def noise(rng, topic, real):
    """Endless messages, of which every other is garbage."""
    boast = beacon.encode(structs.replace(beacon.decode(real.body), capacity_mhz=9000))
    cell = topic.rpartition("/")[0]
    while True:
        draw = rng.random()
        names = 500 if draw < 0.5 else 2**64
        sender = real.sender if draw < 0.01 else rng.randrange(names).to_bytes(8, "big")
        forged = structs.replace(real, sender=sender, body=boast, counter=2**40)
        yield f"{cell}/{sender.hex()}", frames.pack([forged])
        junk = rng.randbytes(rng.choice([3, 150, 1400]))
        if rng.random() < 0.5:
            junk = frames.pack([structs.replace(forged, body=junk, kind=rng.randint(1, 5))])
        yield f"{cell}/{sender.hex()}", junk


def peak_mib(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return round(int(status.partition("VmHWM:")[2].split()[0]) / 1024, 1)


async def pour(connection, messages, per_s, seconds):
    began_s, sent = time.monotonic(), 0
    while (elapsed_s := time.monotonic() - began_s) < seconds:
        due = min(int(elapsed_s * per_s) - sent, per_s // 5)
        connection.publish_all([next(messages) for _ in range(due)])
        sent += due
        await asyncio.sleep(BATCH_S)
    return sent


async def measure(yard, seconds, per_s):
    """The client meets its server only once the flood is on."""
    agent = yard.start("client", offload={"policy": "lto-ata"})
    server_id = yard.start("server").client.status().id
    process, outcomes = psutil.Process(agent.pid), Counter()
    async with (
        motorcade.Client(agent.socket) as client,
        connected(Listener(yard.url, "flooder"), f"motorcade/b/+/{server_id}") as flooder,
        connected(Listener(yard.url, "ear"), f"motorcade/b/+/{agent.client.status().id}") as ear,
    ):
        topic, payload = (await eventually(lambda: flooder.heard))[0]
        messages = noise(random.Random(0), topic, frames.unpack(payload)[0])
        before = (await client.status()).shell["broker"]["received"]
        began_s, cpu_s = time.monotonic(), sum(process.cpu_times()[:2])
        ear.heard.clear()
        pouring = asyncio.ensure_future(pour(flooder, messages, per_s, seconds))
        await asyncio.sleep(1)
        while not pouring.done():
            data = random.randbytes(20_000)
            try:
                result = await client.run("fingerprint", data)
                outcomes[result.server if result.value == fingerprint(data) else "wrong"] += 1
            except motorcade.TaskError:
                outcomes["failed"] += 1
            await asyncio.sleep(0.1)
        elapsed_s, beacons = time.monotonic() - began_s, len(ear.heard)
        cpu_s = sum(process.cpu_times()[:2]) - cpu_s
        received = (await client.status()).shell["broker"]["received"] - before
    return {
        "sent_per_s": round(pouring.result() / elapsed_s),
        "received_per_s": round(received / elapsed_s),
        "own_beacons_hz": round(beacons / elapsed_s, 2),
        "tasks": dict(outcomes),
        "cpu_share": round(cpu_s / elapsed_s, 2),
        "peak_mib": peak_mib(agent.pid),
    }


def flooded(seconds, per_s=10 * STATED_PER_S):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving("--backend", "mosquitto") as broker,
        Yard(Path(folder), broker.url) as yard,
    ):
        return asyncio.run(measure(yard, seconds, per_s))


def main(seconds=30.0):
    for name, value in flooded(seconds).items():
        print(f"{name:16}{value}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30.0)
    main(parser.parse_args().seconds)
