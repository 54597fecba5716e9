"""SUMO's floating car data, as `sumo --fcd-output` writes it."""

import math
import re
from dataclasses import replace
from pathlib import Path
from xml.parsers import expat

import numpy as np

from motorcade.errors import InputError
from motorcade_hil.traces.points import Collector, Points
from motorcade_hil.traces.readers.degrees import look_like_degrees
from motorcade_hil.traces.readers.files import opened
from motorcade_hil.traces.settings import TraceSettings


def read(path: Path, _name: str, settings: TraceSettings) -> Points:
    found = Collector()
    time_s = math.nan
    comments: list[str] = []

    def element(tag: str, values: dict[str, str]) -> None:
        nonlocal time_s
        if tag == "vehicle":
            found.add(
                values["id"],
                time_s,
                float(values["x"]),
                float(values["y"]),
                float(values.get("speed", "nan")),
                float(values.get("angle", "nan")),
            )
        elif tag == "timestep":
            time_s = seconds(values["time"])

    parser = expat.ParserCreate()
    parser.StartElementHandler = element
    parser.CommentHandler = comments.append
    try:
        with opened(path) as file:
            parser.ParseFile(file)
    except expat.ExpatError as error:
        raise InputError(f"{path}: not well-formed XML, perhaps cut off: {error}") from None
    except KeyError as error:
        raise InputError(f"{path}: line {parser.CurrentLineNumber}: no attribute {error}") from None
    except (ValueError, LookupError) as error:
        raise InputError(f"{path}: line {parser.CurrentLineNumber}: {error}") from None

    points = found.points(geographic=False)
    # Degrees go under the same names as metres. SUMO lists its options in a comment, but writes
    # metres in spite of the option when the network has no projection.
    if settings.coordinates:
        geographic, reason = settings.coordinates != "xy", "trace.coordinates says so"
    elif re.search(r'<fcd-output\.geo value="false"', "".join(comments)):
        geographic, reason = False, "the header says so"
    else:
        geographic, reason = look_like_degrees(points), "judged by their range and their steps"
    unit = "longitude and latitude" if geographic else "metres"
    return replace(
        points,
        geographic=geographic,
        max_gap_s=_max_gap_s(points),
        notes=[f"SUMO FCD; x and y are {unit}: {reason}"],
    )


def seconds(text: str) -> float:
    """A SUMO time: seconds, or [days:]hours:minutes:seconds."""
    parts = zip(reversed(text.split(":")), (1, 60, 3600, 86_400), strict=False)
    return sum(float(part) * unit_s for part, unit_s in parts)


def _max_gap_s(points: Points) -> float | None:
    """A vehicle that misses its turn is off the road: parked, or being teleported."""
    order = np.argsort(points.vehicle, kind="stable")
    steps_s = np.diff(points.time_s[order])[np.diff(points.vehicle[order]) == 0]
    steps_s = steps_s[steps_s > 0]
    return 1.5 * float(np.median(steps_s)) if len(steps_s) else None
