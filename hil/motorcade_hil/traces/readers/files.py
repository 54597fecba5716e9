"""Opening a trace file, gzipped or not."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from motorcade.errors import InputError

# Traces shrink about tenfold, and a parked car's log perhaps a hundredfold.
MAX_INFLATION, FREE_BYTES = 300, 16 << 20


class _Inflated(io.RawIOBase):
    """Refuses a small file that would fill the memory."""

    def __init__(self, path: Path) -> None:
        self._path, self._packed = path, path.open("rb")
        self._file = gzip.GzipFile(fileobj=self._packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:  # noqa: ANN401
        if self._file.tell() > FREE_BYTES + MAX_INFLATION * self._packed.tell():
            raise InputError(
                f"{self._path}: unpacks to over {MAX_INFLATION} times its size; if that is "
                "right, unpack it first"
            )
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._packed.close()
        super().close()


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedIOBase]:
    try:
        with io.BufferedReader(_Inflated(path)) if is_gzipped(path) else path.open("rb") as file:
            yield file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: a damaged or cut-off gzip file: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def head(path: Path, size: int) -> str:
    """The text with which a file begins, to tell its kind by. A line cut short is left out."""
    with opened(path) as file:
        data = file.read(size)
    whole = data if len(data) < size else data.rpartition(b"\n")[0] or data
    return whole.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


def natural_order(name: str) -> tuple[str, str]:
    """A sort key that puts v2 before v10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
