"""A bench whose boards are companions on this machine."""

import contextlib
import subprocess

from tests.support.processes import BIN, command, free_port


class Bench(contextlib.ExitStack):
    def __init__(self, folder, *boards, address="127.0.0.1"):
        super().__init__()
        self.folder, self.directory, self.port = folder, folder / "bench", free_port()
        where = "--address", address, "--port", self.port
        done = command("motorcade-hil", "pair", self.directory, *boards, *where)
        assert done.returncode == 0, done.stderr
        self.companions = {}

    def pairing(self, board):
        return self.directory / "boards" / f"{board}.json"

    def work(self, board):
        return self.folder / f"{board}-work"

    def said(self, board):
        return (self.folder / f"{board}.log").read_text()

    def power_on(self, board, *options, pairing=None, launcher=()):
        line = [*launcher, BIN / "motorcade-hil", "board", pairing or self.pairing(board)]
        with (self.folder / f"{board}.log").open("ab") as log:
            companion = subprocess.Popen(
                list(map(str, [*line, "--work", self.work(board), *options])), stderr=log
            )
        self.companions[board] = companion
        self.callback(companion.wait)
        self.callback(companion.kill)
        return companion

    def power_off(self, board):
        self.companions[board].kill()
        self.companions[board].wait()

    def tables(self, **keys):
        return {"bench": {"directory": str(self.directory), **keys}}
