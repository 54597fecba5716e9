"""A receiver's log, through the agent's own decoder."""

from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path

from motorcade.vehicle.nmea import NmeaDecoder, epoch_times
from motorcade_hil.traces.points import DAY_S, Collector, Points
from motorcade_hil.traces.readers.files import opened
from motorcade_hil.traces.settings import TraceSettings


def read(path: Path, name: str, _settings: TraceSettings) -> Points:
    """Epoch by epoch, because only an RMC has a date, and a fix without one has no `utc_s`."""
    with opened(path) as file:
        data = file.read()
    epochs = [next(same) for _, same in groupby(epoch_times(data), key=lambda epoch: epoch[1])]
    decoder, found = NmeaDecoder(), Collector()
    first_midnight_s, days, last_s = None, 0, 0.0
    for (start, of_day_s), (end, _) in pairwise([*epochs, (len(data), 0.0)]):
        for fix in decoder.feed(data[start:end]) + decoder.flush():
            days += of_day_s < last_s - DAY_S / 2
            last_s = of_day_s
            if fix.utc_s is not None:
                midnight_s = round(fix.utc_s - of_day_s)
                if first_midnight_s is None:
                    first_midnight_s = midnight_s - days * DAY_S
                days = round((midnight_s - first_midnight_s) / DAY_S)
            found.add(
                name, days * DAY_S + of_day_s, fix.lon, fix.lat, fix.speed_mps, fix.heading_deg
            )
    points = found.points(geographic=True, dated=first_midnight_s is not None)
    return replace(points, time_s=points.time_s + (first_midnight_s or 0), notes=["NMEA"])
