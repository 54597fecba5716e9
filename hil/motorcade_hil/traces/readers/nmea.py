"""A receiver's log, through the agent's own decoder."""

from dataclasses import replace
from pathlib import Path

from motorcade.vehicle.nmea import NmeaDecoder
from motorcade_hil.traces.points import Collector, Points
from motorcade_hil.traces.readers.files import opened
from motorcade_hil.traces.settings import TraceSettings


def read(path: Path, name: str, _settings: TraceSettings) -> Points:
    decoder = NmeaDecoder()
    with opened(path) as file:
        fixes = [fix for data in iter(lambda: file.read(4096), b"") for fix in decoder.feed(data)]
    found = Collector()
    for fix in fixes + decoder.flush():
        found.add(name, fix.utc_s, fix.lon, fix.lat, fix.speed_mps, fix.heading_deg)
    return replace(found.points(geographic=True, dated=True), notes=["NMEA"])
