"""The agent on Debian's ARM Python, emulated. This shows that it works, and nothing of speed."""

import contextlib
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from importlib.metadata import requires
from pathlib import Path

import pytest

import motorcade
from tests.support.agents import Yard, hears
from tests.support.brokers import serving
from tests.support.processes import BIN, wait_for

pytestmark = pytest.mark.system

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "motorcade-tests"
SERVICE = """import hashlib, platform, motorcade
@motorcade.service(name={name!r})
def digest(data): return [platform.machine(), hashlib.sha256(data).digest()]
"""


@pytest.fixture(scope="module")
def arm_root(program):
    """Built once for each set of dependencies. Those of a plain install must all have wheels."""
    needs = [need for need in requires("motorcade") if "extra ==" not in need]
    root = CACHE / f"arm64-{hashlib.sha256(str(needs).encode()).hexdigest()[:12]}"
    if not root.exists():
        if os.geteuid() != 0:
            pytest.skip("needs root to unpack Debian")
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            draft = Path(folder, "root")
            unpack = "--quiet --variant=extract --arch=arm64 --include=python3,libstdc++6 bookworm"
            line = [program("unshare"), "--mount", program("mmdebstrap"), *unpack.split(), draft]
            subprocess.run(line, check=True)
            install = "pip install --only-binary=:all: --python-version=3.11"
            target = ["--python-platform=aarch64-manylinux_2_28", "--target", draft / "opt/site"]
            subprocess.run([BIN / "uv", *install.split(), *target, *needs], check=True)
            draft.rename(root)
    return root


def arm_python(root, qemu, folder):
    """A script that is its own `sys.executable`, so that workers need no binfmt handler."""
    script, sources = folder / "python", Path(motorcade.__file__).parents[1]
    places = [f"PYTHONHOME={root}/usr", f"PYTHONPATH={root}/opt/site:{sources}"]
    line = ["env", *places, qemu, "-L", root, "-0", script, root / "usr/bin/python3.11"]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, line))} "$@"\n')
    script.chmod(0o755)
    return script


def test_an_arm_agent_offloads_to_this_machine_and_serves_it(arm_root, program, tmp_path):
    python = arm_python(arm_root, program("qemu-aarch64-static"), tmp_path)
    for name in ("on-arm", "on-host"):
        (tmp_path / f"{name}.py").write_text(SERVICE.format(name=name))
    with serving() as broker, Yard(tmp_path, broker.url) as yard:
        host = yard.start("host", compute={"services": ["on-host.py"]})
        compute = {"services": ["on-arm.py"], "workers": 1}
        config = yard.configure("arm", profile="pi4", compute=compute)
        main = "import sys, motorcade.cli; sys.exit(motorcade.cli.main())"
        arm = yard.enter_context(subprocess.Popen([python, "-c", main, "run", "--config", config]))
        yard.callback(arm.kill)
        arm.client = yard.enter_context(motorcade.BlockingClient(tmp_path / "arm.sock"))

        def met():
            assert arm.poll() is None
            with contextlib.suppress(motorcade.AgentUnavailableError):
                return hears(arm, "on-host@1") and hears(host, "on-arm@1")

        wait_for(met, 150)
        data = os.urandom(200_000)
        digest = hashlib.sha256(data).digest()
        result = arm.client.run("on-host", data)
        assert (result.server, result.value) == ("host", [platform.machine(), digest])
        assert host.client.run("on-arm", data).value == ["aarch64", digest]
