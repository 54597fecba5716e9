"""The installed package works with no checkout near it."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import command
from tests.support.scenarios import read_run

ROOT = Path(__file__).parents[1]


def uv(*arguments):
    done = command("uv", *arguments)
    assert done.returncode == 0, done.stderr


@pytest.mark.system
def test_the_wheel_runs_the_demo_and_its_plain_install_asks_for_the_extra(tmp_path):
    uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    uv("venv", "--python", sys.executable, tmp_path / "env")

    def run(program, *arguments):
        line = [tmp_path / "env/bin" / program, *arguments]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)

    uv("pip", "install", "--python", tmp_path / "env", wheel)
    assert run("python", "-c", "import numpy").returncode == 1
    assert (
        run("python", "-c", "from motorcade import profiles as p; p.load_profile('pi4')").stderr
        == ""
    )
    refused = run("motorcade-hil", "demo")
    assert (refused.returncode, "[hil]" in refused.stderr) == (2, True)

    uv("pip", "install", "--python", tmp_path / "env", f"{wheel}[hil]")
    done = run("motorcade-hil", "demo", "--set", "duration_s=4")
    assert done.returncode == 0, done.stdout + done.stderr
    assert read_run(tmp_path / "runs/demo")[0]["tasks"]["offloaded"] > 0
