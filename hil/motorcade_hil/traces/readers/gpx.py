"""GPX: the tracks of one file are one vehicle, unless they overlap in time."""

import datetime as dt
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import gpxpy
from gpxpy.gpx import GPXException

from motorcade.errors import InputError
from motorcade_hil.traces.points import Collector, Points
from motorcade_hil.traces.readers.files import opened
from motorcade_hil.traces.settings import TraceSettings


def read(path: Path, name: str, _settings: TraceSettings) -> Points:
    try:
        with opened(path) as file:
            document = gpxpy.parse(file.read().decode("utf-8-sig", "replace"))
    except (GPXException, ValueError) as error:
        raise InputError(f"{path}: not valid GPX: {error}") from None
    tracks = [
        [
            (_seconds(point.time), point.longitude, point.latitude, point.speed, point.course)
            for point in track.walk(only_points=True)
            if point.time
        ]
        for track in document.tracks
    ]
    spans = sorted((fixes[0][0], fixes[-1][0]) for fixes in tracks if fixes)
    overlap = any(later[0] < earlier[1] for earlier, later in pairwise(spans))
    found = Collector()
    for number, fixes in enumerate(tracks, 1):
        for fix in fixes:
            found.add(f"{name}-{number}" if overlap else name, *fix)
    return replace(found.points(geographic=True, dated=True), notes=["GPX"])


def _seconds(time: dt.datetime) -> float:
    return time.replace(tzinfo=time.tzinfo or dt.timezone.utc).timestamp()
