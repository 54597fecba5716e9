"""Opens a CAN log with python-can's reader for its format, and names the place of a fault."""

import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import can
from can.io.generic import BinaryIOMessageReader, TextIOMessageReader

from motorcade.errors import InputError
from motorcade.runtime.inputs.logs import opened
from motorcade.runtime.inputs.supervision import cause_of
from motorcade.vehicle.frames import EXTENDED

MAX_LINE_CHARACTERS = 1 << 16

_CANDUMP_ID = re.compile(r"\(\d+\.\d+\)\s+\S+\s+([0-9A-Fa-f]{3}|[01][0-9A-Fa-f]{7})#")


class _Lines(io.TextIOBase):
    """A text file that knows which line its reader has reached."""

    def __init__(self, file: IO[str], keep: Callable[[str], bool]) -> None:
        self.number = 0
        self.line = ""
        self._lines = self._numbered(file, keep)

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return self._lines

    def __next__(self) -> str:  # type: ignore[override]
        return next(self._lines)

    def _numbered(self, file: IO[str], keep: Callable[[str], bool]) -> Iterator[str]:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
            if keep(line):
                self.number, self.line = number, line
                yield line


def frames_in(path: Path, wants: Callable[[int], bool] | None) -> Iterator[can.Message]:
    """The first frame, those that are wanted, and any others that cost nothing more to give."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    reader: Any = can.io.MESSAGE_READERS.get(suffix)
    if reader is None:
        known = ", ".join(sorted(can.io.MESSAGE_READERS))
        raise InputError(f"{path}: a CAN log's name must end in its format: one of {known}")
    lines = None
    try:
        if issubclass(reader, TextIOMessageReader):
            with opened(path, "rt", encoding="utf-8-sig", errors="replace") as file:
                lines = _Lines(file, _candump_filter(wants) if suffix == ".log" else bool)
                yield from reader(lines)
        elif issubclass(reader, BinaryIOMessageReader):
            with opened(path, "rb") as file:
                yield from reader(file)
        else:
            with reader(path) as frames:
                yield from frames
    except Exception as error:  # noqa: BLE001  (the readers raise whatever their parsing meets)
        if lines is None or not lines.number or isinstance(error, OSError | EOFError):
            raise InputError(f"{path}: not readable as {suffix}: {cause_of(error)}") from None
        is_last = len(lines.line) < MAX_LINE_CHARACTERS and not lines.line.endswith("\n")
        if is_last and lines.number > 1:
            return  # the logger lost power in the middle of its last line
        form = "`candump -L`" if suffix == ".log" else suffix
        raise InputError(
            f"{path}: line {lines.number}: not a frame in {form} format: {lines.line[:60]!r}"
        ) from None


def _candump_filter(wants: Callable[[int], bool] | None) -> Callable[[str], bool]:
    """Drops comments, and unwanted frames before they are parsed, which is most of the cost."""
    started = False

    def keep(line: str) -> bool:
        nonlocal started
        if wants is None or (found := _CANDUMP_ID.match(line)) is None:
            return not line.startswith("#")
        if not started:
            started = True
            return True
        digits = found[1]
        return wants(int(digits, 16) | (EXTENDED if len(digits) > 3 else 0))

    return keep
