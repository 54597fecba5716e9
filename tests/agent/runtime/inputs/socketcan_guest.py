"""The SocketCAN checks, which test_can_input.py runs as root under a kernel that has vcan."""

import asyncio
import logging
import subprocess
from pathlib import Path

import can

from motorcade.runtime.inputs import CanInput
from motorcade.settings import Location
from motorcade.vehicle.settings import CanSettings
from tests.support.inputs import running
from tests.support.processes import eventually


def ip_link(words):
    subprocess.run(["ip", "link", *words.split()], check=True)


def send(*can_ids, **flags):
    with can.Bus("vcan0", "socketcan", fd=True) as bus:
        for can_id in can_ids:
            data = bytes.fromhex("FF0024FFFFFFFFFF")
            bus.send(can.Message(arbitration_id=can_id, data=data, **flags))


def frames_on_the_bus():
    return int(Path("/sys/class/net/vcan0/statistics/tx_packets").read_text())


def kernel_filters():
    return Path("/proc/net/can/rcvlist_fil").read_text()


async def main():
    motions, logged = [], []
    handler = logging.Handler(logging.WARNING)
    handler.emit = logged.append
    logging.getLogger().addHandler(handler)
    reader = CanInput(CanSettings(source=Location("socketcan:vcan0"), j1939=True), motions.append)

    async def reads(**flags):
        await eventually(lambda: reader.status()["open"])
        motions.clear()
        frames = reader.status()["frames"]
        send(0x18FEF200, 0x18F00400, 0x0CFEF147, **flags)
        await eventually(lambda: motions)
        assert [motion.speed_mps for motion in motions] == [10]
        assert reader.status()["frames"] == frames + 1

    async with running(reader):
        await reads()
        assert "80fef100" in kernel_filters()
        assert frames_on_the_bus() == 3, "the agent transmitted"

        ip_link("set vcan0 down")
        await eventually(lambda: reader.status()["last_error"] == "Network is down")
        ip_link("delete vcan0")
        await eventually(lambda: reader.status()["last_error"] == "No such device")
        failures = reader.status()["failures"]
        await eventually(lambda: reader.status()["failures"] > failures)
        assert len(logged) == 2, [record.getMessage() for record in logged]

        ip_link("add vcan0 mtu 72 type vcan")
        ip_link("set vcan0 up")
        await reads(is_fd=True)
        print("read after the interface came back")
    await eventually(lambda: "80fef100" not in kernel_filters())


if __name__ == "__main__":
    asyncio.run(main())
