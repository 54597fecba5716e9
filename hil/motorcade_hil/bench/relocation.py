"""Turns a config made for this machine into one for a board, and lists the files that it needs."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from motorcade.config import Config
from motorcade.errors import InputError
from motorcade.settings import Reference
from motorcade_hil.bench import messages

MAX_FILE_BYTES = 1 << 30


def relocate(
    config: Config,
    home: Path,
    hello: messages.Hello,
    served: Mapping[str, tuple[str, int]],
    extra: Iterable[Path],
) -> tuple[dict[str, Any], dict[str, Path]]:
    """The config as a table, and each file by its name in the run's folder there.

    Files keep their places relative to each other, so a service finds its model as it does here.
    """
    cargo = _Cargo(home.resolve(), hello.root)
    for path in extra:
        if not path.exists():
            raise InputError(f"bench.files: {path}: No such file or directory")
        cargo.ship(path)
    table = msgspec.to_builtins(config, enc_hook=cargo.move)
    for target in served:
        key = "url" if target == messages.BROKER else "source"
        url = urlsplit(table[target][key])
        user, at, _ = url.netloc.rpartition("@")
        netloc = f"{user}{at}127.0.0.1:{hello.ports[target]}"
        table[target][key] = url._replace(netloc=netloc).geturl()
    return table, cargo.files


class _Cargo:
    def __init__(self, home: Path, root: str) -> None:
        self._home, self._root = home, root
        self.files: dict[str, Path] = {}

    def move(self, value: object) -> str:
        """A path or a reference of the config, as the board will see it."""
        if isinstance(value, Path):
            return self.ship(value)
        source, colon, name = str(value).partition(":")
        if isinstance(value, Reference) and source.endswith(".py"):
            for beside in Path(source).parent.glob("*.py"):  # which it may import
                self.ship(beside)
            return self.ship(Path(source)) + colon + name
        return str(value)

    def ship(self, path: Path) -> str:
        for file in filter(Path.is_file, path.rglob("*") if path.is_dir() else [path]):
            if file.stat().st_size > MAX_FILE_BYTES:
                raise InputError(f"{file}: over {MAX_FILE_BYTES} bytes; put it on the board")
            self.files[self._name(file)] = file
        return f"{self._root}/{self._name(path)}"

    def _name(self, path: Path) -> str:
        path = path.parent.resolve() / path.name  # a link is shipped as the file that it names
        if path.is_relative_to(self._home):
            return str(path.relative_to(self._home))
        return f"files{path}"
