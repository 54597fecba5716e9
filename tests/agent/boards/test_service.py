"""The systemd unit and the installer."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from msgspec import structs

from motorcade import profiles
from motorcade.config import Config
from motorcade.installation import layout, texts
from motorcade.runtime.identity_files import load_identity
from motorcade.runtime.recording import RecordSettings
from motorcade.settings import Location
from tests.support.brokers import broker_tool
from tests.support.pages import DOCS
from tests.support.processes import BIN
from tests.support.user_mode_linux import run_with_vcan

CHECKOUT = DOCS.parent

# Holds a mount namespace in which nothing that the installer touches is this machine's own.
THROW_AWAY = """
for place in /etc /opt /usr/local /var; do
    mkdir -p upper$place work$place
    mount -t overlay overlay -o lowerdir=$place,upperdir=upper$place,workdir=work$place $place
done
resolver=$(cat /etc/resolv.conf)  # often a link into /run
mount -t tmpfs tmpfs /run
test -e /etc/resolv.conf || { rm /etc/resolv.conf; echo "$resolver" >/etc/resolv.conf; }
echo ready
read _
"""


@pytest.mark.parametrize("name", profiles.names())
def test_the_units_are_valid_and_hardened_on_every_board(name, program, tmp_path):
    profile, analyze = profiles.load_profile(name), program("systemd-analyze")
    config = Config(identity=Path(), record=RecordSettings(directory=Path("/mnt/100% full")))
    unit = tmp_path / layout.SERVICE
    shipped = (profiles.DIRECTORY / layout.SERVICE).read_text()
    here = shipped.replace(str(layout.PROGRAM), str(BIN / "motorcade"))
    unit.write_text(here + texts.drop_in(config, profile))
    units = [unit]
    can = structs.replace(profile.can, source=Location("socketcan:can0"))
    if text := texts.can_unit(can, profile):
        assert "bitrate 500000" in text
        assert "listen-only on" in text
        units.append(tmp_path / layout.CAN_SERVICE)
        units[1].write_text(re.sub(r"=(busybox|modprobe|ip) ", r"=true \1 ", text))
    subprocess.run([analyze, "verify", "--recursive-errors=no", *units], check=True)
    subprocess.run([analyze, "security", "--offline=true", "--threshold=25", unit], check=True)


@pytest.mark.system
def test_the_service_runs_under_real_systemd_on_real_socketcan(program, mosquitto, tmp_path):
    program("systemctl")
    # A plain install on the system's Python: the service's user may not reach this checkout.
    prefix, uv = tmp_path / "prefix", [BIN / "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--relocatable", "-p", "/usr/bin/python3", prefix], check=True)
    options = ["--compile-bytecode", "--link-mode=copy", "--reinstall-package=motorcade"]
    subprocess.run([*uv, "pip", "install", "-p", prefix, *options, CHECKOUT], check=True)
    script = Path(__file__).with_name("systemd_guest.sh")
    line = ["sh", script, sys.executable, "tests.agent.boards.service_guest", prefix]
    status, output = run_with_vcan(program, tmp_path, line, CHECKOUT)
    print(output)
    assert (status, "the service passed" in output) == (0, True)


@pytest.fixture
def board(program, tmp_path):
    """Runs a shell line on a blank board, and gives all that it printed."""
    if os.geteuid() != 0:
        pytest.skip("needs root")
    program("systemctl")
    (home := tmp_path / "home").mkdir()
    (home / "motorcade").symlink_to(CHECKOUT)
    hold = [program("unshare"), "--mount", "sh", "-ec", THROW_AWAY]
    pipe = subprocess.PIPE
    with subprocess.Popen(hold, cwd=tmp_path, stdin=pipe, stdout=pipe, text=True) as holder:
        assert holder.stdout.readline() == "ready\n"
        path = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        enter = f"nsenter --mount --target {holder.pid} env --chdir={home} PATH={path}"
        enter += " PIP_NO_COMPILE=0"  # pip reads this as compile=0

        def run(line, status=0):
            words = [*enter.split(), "sh", "-ec", line]
            done = subprocess.run(words, capture_output=True, text=True, check=False)
            assert done.returncode == status, done.stdout + done.stderr
            return done.stdout + done.stderr

        run.enter, run.home, run.files = enter, home, Path(f"/proc/{holder.pid}/root")
        yield run


@pytest.mark.system
def test_the_provisioning_page_installs_a_board_that_upgrades_and_uninstalls(board, tmp_path):
    section = (DOCS / "provisioning.md").read_text().partition("## Five boards")[2]
    steps = re.findall(r"```sh\n(.*?) *```", section, re.DOTALL)[:4]
    stand_ins = f"""
        ssh() {{ shift 2; {board.enter} "$@"; }}
        scp() {{ cp $(echo "$@" | sed 's|car1:/|{board.files}/|; s|car1:|{board.home}|'); }}
    """
    script = "".join(map(textwrap.dedent, steps)).replace(" car2 car3 car4 car5", "")
    path = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", stand_ins + script], cwd=tmp_path, env=path, check=True)
    identity = board.files / "etc/motorcade/identity"
    first = load_identity(identity)
    assert first.name == "car1"
    assert board("stat -c '%U %a' /etc/motorcade/identity/*.key") == "motorcade 600\n" * 2
    assert board("systemctl is-enabled motorcade") == "enabled\n"

    board("echo learned >/var/lib/motorcade/kept; echo '# mine' >>/etc/motorcade/agent.toml")
    board("rm /opt/motorcade/lib/*/site-packages/motorcade/firmware_profiles/pi4.toml")
    board("python3 motorcade/deploy/install.py --broker mqtts://192.168.4.1")
    board("ls /opt/motorcade/lib/*/site-packages/motorcade/firmware_profiles/pi4.toml")
    assert "is kept; edit broker" in board("motorcade install --broker mqtts://127.0.0.9", 2)
    broker_tool("enroll", tmp_path / "fleet", "other")
    mixed_up = f"motorcade install --certificates {tmp_path}/fleet/vehicles/other"
    assert "issued for another key" in board(mixed_up, 2)
    assert "own folder" in board(f"motorcade install --certificates {tmp_path}/fleet", 2)
    assert "unknown extra" in board("python3 motorcade/deploy/install.py --extras metrcs", 2)

    board("motorcade uninstall")
    board("test ! -e /opt/motorcade; ! ls /etc/systemd/system/*/ /usr/local/bin | grep motorcade")
    assert load_identity(identity).certificate == first.certificate
    assert (
        board("cat /var/lib/motorcade/kept; tail -n1 /etc/motorcade/*.toml") == "learned\n# mine\n"
    )
    board(f"{BIN}/motorcade uninstall --purge")
    board("test ! -e /etc/motorcade; test ! -e /var/lib/motorcade; ! grep motorcade /etc/group")

    board(f"mkdir /opt/motorcade; ln -s {BIN} /opt/motorcade/bin")
    assert "not encrypted" in board(f"{BIN}/motorcade install --broker mqtt://192.168.4.1", 2)
    assert "dtoverlay=" in board(f"{BIN}/motorcade install --profile pi4 --can j1939")
    assert board("systemctl is-enabled motorcade-can") == "enabled\n"
