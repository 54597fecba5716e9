"""The installed service under real systemd, reading vcan and a serial port. Runs in the guest."""

import json
import os
import pty
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import can

from motorcade.installation.layout import CONFIG, PROGRAM
from tests.support.inputs import epoch
from tests.support.processes import BIN, wait_for

OVERRIDE = Path("/etc/systemd/system/motorcade.service.d/override.conf")
SOCKET = "/run/motorcade/agent.sock"
CCVS1_AT_36_KMH = can.Message(arbitration_id=0x18FEF100, data=bytes.fromhex("FF0024FFFFFFFFFF"))


def sh(line, status=0):
    done = subprocess.run(["sh", "-c", line], capture_output=True, text=True, check=False)
    said = done.stdout + done.stderr
    print(f"{time.monotonic():.0f} s $ {line}\n{said}")
    assert done.returncode == status
    return said


def unit(key):
    return subprocess.check_output(["systemctl", "show", "-P", key, "motorcade"], text=True).strip()


def drive(receiver):
    with can.Bus("vcan0", "socketcan") as bus:
        for number in range(10_000):
            bus.send(CCVS1_AT_36_KMH)
            os.write(receiver, epoch(number, 0.25))
            time.sleep(0.25)


def plug_in_a_receiver():
    """A terminal stands in for it, which the unit does not allow. The watchdog is quicker too."""
    OVERRIDE.parent.mkdir()
    OVERRIDE.write_text("[Service]\nDeviceAllow=char-pts rw\nWatchdogSec=6\nRestartSec=1h\n")
    ours, theirs = pty.openpty()
    port = Path(os.ttyname(theirs))
    shutil.chown(port, "root", "dialout")
    port.chmod(0o660)
    sh(f"stty -F {port} raw -echo")
    threading.Thread(target=drive, args=(ours,), daemon=True).start()
    return port


def main():
    port = plug_in_a_receiver()
    sh("systemd-run --unit=broker mosquitto && useradd app && useradd stranger")
    sh(f"{PROGRAM} install --profile pi-zero-2w --name car --gnss {port} --allow app")
    CONFIG.write_text(f'{CONFIG.read_text()}[can]\nsource = "socketcan:vcan0"\nj1939 = true\n')
    sh(f"{BIN}/motorcade-broker init /run/fleet")
    sh(f"{BIN}/motorcade-broker enroll /run/fleet --request /etc/motorcade/identity/request.json")
    assert "car is running" in sh("motorcade install --certificates /run/fleet/vehicles/car")
    wait_for(lambda: unit("StatusText") == "beaconing")

    status = json.loads(sh("runuser -u app -- motorcade status --json"))
    assert status["pose"]["speed_mps"] == 10, "the bus outranks the receiver's 11.1"
    assert status["shell"]["broker"]["sent"] > 0
    assert sh("runuser -u app -- motorcade submit echo --value 42").startswith("42")
    assert "usermod -aG motorcade-clients" in sh("runuser -u stranger -- motorcade status", 1)
    sh(f"runuser -u app -- cat {CONFIG} /etc/motorcade/identity/vehicle.key >/run/seen", 1)
    assert not Path("/run/seen").read_text()
    assert "vcan0 is up" in sh("motorcade doctor")
    assert not list(Path("/var/lib/motorcade").iterdir())

    pid = int(unit("MainPID"))
    inside = f"nsenter --mount --target {pid}"
    sh(f"{inside} runuser -u motorcade -- touch /var/lib/motorcade/state /tmp/scratch")
    assert "Read-only" in sh(f"{inside} touch /etc/motorcade/new", 1)

    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: unit("SubState") == "auto-restart")
    assert unit("Result") == "watchdog"
    sh(f"systemctl stop motorcade && chmod 600 {port}")
    assert f"motorcade may not open {port}" in sh("motorcade doctor", 1)

    sh(f"umount -l /opt/motorcade && {BIN}/motorcade uninstall")
    assert unit("LoadState") == "not-found"
    assert not Path(SOCKET).exists()
    print("the service passed")


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        sh("journalctl --no-pager -n 25")
        raise
