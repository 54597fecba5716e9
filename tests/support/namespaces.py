"""Network namespaces that vanish with the test, even one that is killed."""

import contextlib
import os
import subprocess

import pytest


class Namespace:
    def __init__(self, pid):
        self.pid = pid
        self.enter = ["nsenter", f"--target={pid}", "--net", "--mount"]

    def line(self, *command, cwd="/"):
        return [*self.enter, f"--wdns={cwd}", *map(str, command)]

    def run(self, *command, cwd="/", check=True, **options):
        done = subprocess.run(
            self.line(*command, cwd=cwd), capture_output=True, text=True, check=False, **options
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done


@contextlib.contextmanager
def namespace(program):
    """With mounts of its own too, and only loopback."""
    if os.geteuid():
        pytest.skip("needs root")
    program("nsenter")
    hold = f"{program('ip')} link set lo up && echo up && exec cat"
    with subprocess.Popen(
        [program("unshare"), "--net", "--mount", "sh", "-c", hold],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        assert holder.stdout.readline() == b"up\n"
        yield Namespace(holder.pid)
