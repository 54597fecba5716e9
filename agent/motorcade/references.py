"""Imports the Python code that a config names."""

import importlib
import importlib.util
import os
import sys


def resolve(reference: str) -> object:
    """The object behind `module`, `module:name`, `file.py` or `file.py:name`.

    A file is imported as a script would be run: it can import the files beside it.
    """
    source, _, name = str(reference).partition(":")  # no subclass: it goes into a .pyc
    if not source.endswith(".py"):
        module = importlib.import_module(source)
    elif (module := sys.modules.get(source)) is None:  # type: ignore[assignment]
        spec = importlib.util.spec_from_file_location(source, source)
        assert spec is not None
        assert spec.loader is not None
        sys.path.append(os.path.dirname(source))  # noqa: PTH120  (pathlib would grow each worker)
        module = sys.modules[source] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[source]
            raise
    return getattr(module, name) if name else module


def describe(error: BaseException) -> str:
    """An error of such code in one line, with the last line of the user's own that it passed."""
    ours = (os.path.dirname(__file__) + os.sep, os.path.dirname(os.__file__) + os.sep, "<")  # noqa: PTH120
    place, step = "", error.__traceback__
    while step is not None:
        file = step.tb_frame.f_code.co_filename
        if not (file.startswith(ours) or "-packages" in file):
            place = f" ({file}:{step.tb_lineno})"
        step = step.tb_next
    return f"{type(error).__name__}: {error}{place}"
