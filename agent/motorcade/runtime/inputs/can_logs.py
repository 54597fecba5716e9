"""Opens a CAN log with python-can's reader for its format, and names the place of a fault."""

import io
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import can
from can.io.generic import BinaryIOMessageReader, TextIOMessageReader

from motorcade.errors import InputError
from motorcade.runtime.inputs.supervision import cause_of
from motorcade.runtime.unpacking import check_inflation, numbered_lines, opened
from motorcade.vehicle.frames import EXTENDED

MAX_CONTAINER_BYTES = 16 << 20  # of a BLF, whose writers fill them to 128 KiB

_ALIASES = {".txt": ".log", ".candump": ".log"}
_CSV_COLUMNS = ("timestamp", "arbitration_id", "extended", "remote", "error", "dlc", "data")
_FORMS = {
    ".log": "as `candump -L` or `candump -ta` writes it",
    ".csv": f"in python-can's columns ({','.join(_CSV_COLUMNS)})",
}
_CANDUMP_ID = re.compile(r"\(\d+\.\d+\)\s+\S+\s+([0-9A-Fa-f]{3}|[01][0-9A-Fa-f]{7})#")
_CANDUMP_SCREEN = re.compile(r"\s*(\([\d.]+\)\s+\S+\s+\w+)\s+\[(\d\d?)\]((?: +[0-9A-F]{2}\b)*)")
_EMPTY_OBJECT = re.compile(rb"LOBJ....\0\0\0\0", re.DOTALL)
_FINE_EPOCH = re.compile(r"\d{12}")  # as seconds, that is after the year 5000
_CSV_PLAIN = str.maketrans(";\t", ",,", '" \n')


class _Lines(io.TextIOBase):
    """A text file that knows which line its reader has reached. `tidy` may blank a line out."""

    def __init__(self, lines: Iterator[tuple[int, str]], tidy: Callable[[str], str]) -> None:
        self.number = 0
        self.line = ""
        self._lines = self._tidied(lines, tidy)

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return self._lines

    def __next__(self) -> str:  # type: ignore[override]
        return next(self._lines)

    def _tidied(
        self, lines: Iterator[tuple[int, str]], tidy: Callable[[str], str]
    ) -> Iterator[str]:
        for number, line in lines:
            if tidied := tidy(line):
                self.number, self.line = number, line
                yield tidied


class _Containers(io.RawIOBase):
    """A BLF file, of which python-can reads a container at a time and would unpack any size."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path, self._file = path, file
        self._packed_bytes = self._unpacked_bytes = 0

    def read(self, size: int = -1) -> bytes:
        content = data = self._file.read(size) if 0 <= size <= MAX_CONTAINER_BYTES else b""
        if data.startswith(b"\2\0") and len(data) > 16:  # deflated, after a header
            content = zlib.decompressobj().decompress(data[16:], MAX_CONTAINER_BYTES + 1)
        if size < 0 or max(size, len(content)) > MAX_CONTAINER_BYTES:
            raise ValueError(f"a container is damaged, or over {MAX_CONTAINER_BYTES >> 20} MiB")
        if _EMPTY_OBJECT.search(content):
            raise ValueError("an object has no length")  # python-can would read it for ever
        self._packed_bytes += len(data)
        self._unpacked_bytes += len(content)
        check_inflation(self._path, self._unpacked_bytes, self._packed_bytes)
        return data


def frames_in(path: Path, wants: Callable[[int], bool] | None) -> Iterator[can.Message]:
    """The first frame, those that are wanted, and any others that cost nothing more to give."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    suffix = _ALIASES.get(suffix, suffix)
    reader: Any = can.io.MESSAGE_READERS.get(suffix)
    if reader is None:
        known = ", ".join(sorted(can.io.MESSAGE_READERS))
        raise InputError(f"{path}: a CAN log's name must end in its format: one of {known}")
    lines = None
    try:
        if issubclass(reader, TextIOMessageReader):
            tidy = {".log": _candump_lines(wants), ".csv": _csv_lines(path)}.get(suffix, str)
            with opened(path) as file:
                lines = _Lines(numbered_lines(path, file), tidy)
                yield from reader(lines)
        elif issubclass(reader, BinaryIOMessageReader):
            with opened(path) as file:
                yield from reader(_Containers(path, file) if suffix == ".blf" else file)
        else:
            with reader(path) as frames:
                yield from frames
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001  (the readers raise whatever their parsing meets)
        if lines is None or not lines.number:
            raise InputError(f"{path}: not readable as {suffix}: {cause_of(error)}") from None
        if not lines.line.endswith("\n") and lines.number > 1:
            return  # the logger lost power in the middle of its last line
        form = _FORMS.get(suffix, f"in {suffix} format")
        raise InputError(
            f"{path}: line {lines.number}: not a frame {form}: {lines.line.strip()[:60]!r}"
        ) from None


def _candump_lines(wants: Callable[[int], bool] | None) -> Callable[[str], str]:
    """Drops comments, and unwanted frames before they are parsed, which is most of the cost."""
    started = False

    def tidy(line: str) -> str:
        nonlocal started
        if found := _CANDUMP_ID.match(line):
            key = int(found[1], 16) | (EXTENDED if len(found[1]) > 3 else 0)
            if started and wants is not None and not wants(key):
                return ""
            started = True
        elif found := _CANDUMP_SCREEN.match(line):
            mark = "##0" if len(found[2]) == 2 else "#"  # the length of an FD frame has two digits
            return found[1] + mark + found[3].replace(" ", "")
        return "" if line.startswith("#") else line

    return tidy


def _csv_lines(path: Path) -> Callable[[str], str]:
    """python-can's seven columns, also after a spreadsheet has moved them or added others."""
    places: list[int] = []
    width = 0

    def tidy(line: str) -> str:
        nonlocal places, width
        cells = line.translate(_CSV_PLAIN).split(",")
        if not any(cells[1:]) and not cells[0][:1].isdigit():  # a title or an empty row
            return ""
        if not places:
            names = [cell.lower() for cell in cells]
            places, width = list(range(len(_CSV_COLUMNS))), len(_CSV_COLUMNS)
            if set(names).issuperset(_CSV_COLUMNS):
                places, width = [names.index(name) for name in _CSV_COLUMNS], len(names)
        if any(cells[width:]) or len(cells) <= max(places):
            return line
        if _FINE_EPOCH.match(stamp := cells[places[0]]):
            raise InputError(f"{path}: the timestamp {stamp} is not in seconds; convert the column")
        return ",".join([cells[place] for place in places])

    return tidy
