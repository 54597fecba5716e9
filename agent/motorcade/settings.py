"""Typed settings, and reading them from TOML with errors that name the key."""

import difflib
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import inspect as shapes

from motorcade.errors import InputError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Positive = Annotated[float, msgspec.Meta(gt=0)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=1)]
Table = dict[str, Any]

MAX_FILE_BYTES = 1 << 20


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A TOML table. `__post_init__` raises ValueError for keys that contradict each other."""


class Location(str):
    """A `scheme:...` address, or else a path, which is resolved like any other."""

    __slots__ = ()


class Reference(str):
    """Python code by name: `module`, `module:name`, `file.py` or `file.py:name`.

    Or a profile: a shipped one's name, or `file.toml`.
    """

    __slots__ = ()


class _Typed(str):
    """Text from the command line, where a path is relative to the working directory."""

    __slots__ = ()


S = TypeVar("S", bound=Settings)


def load(shape: type[S], path: Path, overrides: Iterable[str] = ()) -> S:
    """Read a TOML file, with `table.key=VALUE` overrides on top."""
    return convert(shape, read_table(path), str(path), path.parent, overrides)


def read_table(path: Path) -> Table:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than {MAX_FILE_BYTES} bytes, so not a settings file")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def convert(  # noqa: PLR0913
    shape: type[S],
    table: Table,
    source: str,
    directory: Path,
    overrides: Iterable[str] = (),
    *,
    complete: Callable[[Table], Table] = dict,
) -> S:
    """Check a table against its shape. Paths in it are relative to `directory`.

    `complete` may add defaults, once the overrides are in.
    """

    def resolve(kind: type, value: object) -> object:
        if not isinstance(value, str | Path):
            raise TypeError(f"Expected a path, got {value!r}")
        if kind is Location and re.match(r"[A-Za-z][\w+-]*:", str(value)):
            return Location(value)
        if kind is Reference and not str(value).partition(":")[0].endswith((".py", ".toml")):
            return Reference(value)
        return kind((base_of(value, directory) / Path(value).expanduser()).absolute())

    info = shapes.type_info(shape)
    table = _spelled(table, info, source, "")
    for override in overrides:
        _override(table, override)
        table = _spelled(table, info, f"--set {override}", "")
    try:
        return msgspec.convert(complete(table), shape, dec_hook=resolve)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        raise InputError(": ".join(filter(None, (source, place.rstrip("`"), cause)))) from None


def base_of(value: object, directory: Path) -> Path:
    """What a path in a table is relative to."""
    return Path() if isinstance(value, _Typed) else directory


def plain(settings: Settings) -> Table:
    """The settings as a table that TOML can hold and `convert` reads back."""

    def without_none(value: object) -> Any:  # noqa: ANN401
        if isinstance(value, dict):
            return {key: without_none(item) for key, item in value.items() if item is not None}
        return [without_none(item) for item in value] if isinstance(value, list | tuple) else value

    table: Table = without_none(msgspec.to_builtins(settings, enc_hook=str))
    return table


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """A message for a name that is not among `known`, suggesting the nearest."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"known: {', '.join(names[:40])}"
    return f"unknown {what} {name!r}; {hint}"


def _override(table: Table, override: str) -> None:
    dotted, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--set {override}: expected table.key=VALUE")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip()
    *parents, last = re.sub(r"\[(\d+)\]", r".\1", dotted.strip()).split(".")
    place: Any = table
    try:
        for key in parents:
            place = place[int(key)] if isinstance(place, list) else place.setdefault(key, {})
        place[int(last) if isinstance(place, list) else last] = _with_texts(value, _Typed)
    except (ValueError, IndexError, AttributeError, TypeError):
        raise InputError(
            f"--set {override}: no such place; a list takes an index, as in fleet.group.0.share"
        ) from None


def _spelled(value: Any, shape: shapes.Type, source: str, place: str) -> Any:  # noqa: ANN401
    """`value` with keys and choices in their own spelling, whatever case they were typed in."""
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{source}: {place}: expected a finite number, got {value}")
    options = shape.types if isinstance(shape, shapes.UnionType) else (shape,)
    for option in options:
        if isinstance(option, shapes.StructType) and isinstance(value, dict):
            return _spelled_table(value, option, source, place)
        if isinstance(option, shapes.CollectionType) and isinstance(value, list):
            return [
                _spelled(item, option.item_type, source, f"{place}[{index}]")
                for index, item in enumerate(value)
            ]
        if isinstance(option, shapes.DictType) and isinstance(value, dict):
            return {
                key: _spelled(item, option.value_type, source, f"{place}.{key}")
                for key, item in value.items()
            }
        if isinstance(option, shapes.LiteralType) and isinstance(value, str):
            choices = [str(choice) for choice in option.values]
            if value.lower() not in choices:
                raise InputError(f"{source}: {place}: {unknown('choice', value, choices)}")
            return value.lower()
    is_path = any(isinstance(option, shapes.CustomType) for option in options)
    return value if is_path else _with_texts(value, str)


def _with_texts(value: Any, kind: type[str]) -> Any:  # noqa: ANN401
    if isinstance(value, dict):
        return {key: _with_texts(item, kind) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, kind) for item in value]
    return kind(value) if isinstance(value, str) else value


def _spelled_table(
    table: Mapping[str, object], shape: shapes.StructType, source: str, place: str
) -> Table:
    fields = {field.encode_name: field.type for field in shape.fields}
    spelled: Table = {}
    for typed, item in table.items():
        key = typed.lower().replace("-", "_")
        if key not in fields:
            where = f" [{place}]:" if place else ""
            raise InputError(f"{source}:{where} {unknown('key', typed, fields)}")
        if key in spelled:
            raise InputError(f"{source}: {key} is given twice, once as {typed!r}")
        spelled[key] = _spelled(item, fields[key], source, f"{place}.{key}".lstrip("."))
    return spelled
