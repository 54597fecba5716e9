"""A recording on disk: numbered MCAP files, of which the oldest make room for the newest."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from mcap.writer import Writer

SEGMENTS = 8  # in a full recording
PATTERN = "motorcade-" + "[0-9]" * 8 + ".mcap"
OVERHEAD_BYTES = 2048  # a file's channels and summary


class Segments:
    """Files have no chunks, so one that a power cut ends is readable up to its last sync."""

    def __init__(self, directory: Path, max_bytes: int, boot: bytes) -> None:
        """`boot` opens every file, so that each can be read without the others."""
        directory.mkdir(0o700, parents=True, exist_ok=True)
        self._directory = directory
        self._max_bytes = max_bytes
        self._room_bytes = max_bytes // SEGMENTS - OVERHEAD_BYTES
        self._boot = boot
        self._file: IO[bytes] | None = None

    def write(self, messages: Iterable[tuple[str, int, bytes]]) -> int:
        """Write and sync. Gives the number of messages that were too large for any file."""
        too_large = 0
        try:
            for topic, time_ns, data in messages:
                if len(data) + len(self._boot) > self._room_bytes:
                    too_large += 1
                    continue
                if self._file is None or self._file.tell() + len(data) > self._room_bytes:
                    self._begin(time_ns)
                self._put(topic, time_ns, data)
            self._sync()
        except OSError:
            with contextlib.suppress(OSError):  # a file with a hole in it takes nothing more
                self.close(whole=False)
            raise
        return too_large

    def close(self, *, whole: bool = True) -> None:
        if self._file is not None:
            try:
                if whole:
                    self._writer.finish()  # type: ignore[no-untyped-call]
                    self._sync()
            finally:
                file, self._file = self._file, None
                file.close()

    def _begin(self, time_ns: int) -> None:
        self.close()
        older = sorted(self._directory.glob(PATTERN))
        number = int(older[-1].stem[-8:]) + 1 if older else 1
        used_bytes = self._max_bytes // SEGMENTS
        for path in reversed(older):
            used_bytes += (size_bytes := path.stat().st_size)
            if used_bytes > self._max_bytes or not size_bytes:  # a full disk leaves one a second
                path.unlink()
        path = self._directory / f"motorcade-{number:08}.mcap"
        path.touch(0o600, exist_ok=False)  # it says where the vehicle has been
        self._file = path.open("wb")
        directory = os.open(self._directory, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
        self._writer = Writer(self._file, use_chunking=False)
        self._writer.start(library="motorcade")
        self._schema = self._writer.register_schema("motorcade", "jsonschema", b'{"type":"object"}')
        self._channels: dict[str, int] = {}
        self._put("/boot", time_ns, self._boot)

    def _put(self, topic: str, time_ns: int, data: bytes) -> None:
        if topic not in self._channels:
            self._channels[topic] = self._writer.register_channel(topic, "json", self._schema)
        self._writer.add_message(self._channels[topic], time_ns, data, time_ns)

    def _sync(self) -> None:
        if self._file is not None:
            self._writer.flush()  # type: ignore[no-untyped-call]
            os.fsync(self._file.fileno())
