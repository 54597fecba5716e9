import subprocess
import sys

import pytest

HEAVY = {"asyncio", "msgspec", "nacl"}
SCRIPT = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import motorcade.cli"


@pytest.mark.parametrize(
    "name", ["run", "status", "top", "doctor", "submit", "keygen", "install", "uninstall"]
)
def test_help_does_not_load_the_agent(name):
    line = [sys.executable, "-c", f"{SCRIPT}; motorcade.cli.main()", name, "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "usage:" in done.stdout
    assert not HEAVY.intersection(done.stdout.split())
