"""Running our commands as a user would, and waiting on conditions."""

import asyncio
import socket
import subprocess
import sys
import time
from pathlib import Path

BIN = Path(sys.executable).parent


def command(name, *arguments, **options):
    """Run an installed command to its end."""
    return subprocess.run(
        [BIN / name, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _attempts(condition, timeout_s):
    end_s = time.monotonic() + timeout_s
    while time.monotonic() < end_s:
        yield condition()
    raise AssertionError(f"still not true after {timeout_s} s")


def wait_for(condition, timeout_s=60):
    """The first true value of `condition()`."""
    attempts = _attempts(condition, timeout_s)
    while not (value := next(attempts)):
        time.sleep(0.02)
    return value


async def eventually(condition, timeout_s=60):
    """`wait_for`, leaving the event loop free."""
    attempts = _attempts(condition, timeout_s)
    while not (value := next(attempts)):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return value
