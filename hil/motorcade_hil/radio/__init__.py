"""The radio between stations: which of them get a frame, and when."""

from collections.abc import Sequence

from motorcade.timers import Timers
from motorcade_hil.radio.dsrc import DsrcRadio
from motorcade_hil.radio.interface import Deliver, Radio
from motorcade_hil.radio.network import NetworkRadio
from motorcade_hil.radio.settings import MeasureSettings, RadioSettings
from motorcade_hil.radio.shannon import ShannonRadio
from motorcade_hil.radio.tally import Tally

__all__ = ["Deliver", "MeasureSettings", "Radio", "RadioSettings", "Tally", "make_radio"]


def make_radio(  # noqa: PLR0913, PLR0917
    settings: RadioSettings,
    stations: int,
    roadside: Sequence[int],
    timers: Timers,
    seed: int,
    deliver: Deliver,
    tally: Tally,
) -> Radio:
    """The model that `settings` names. No station is on air before the first `place`."""
    if settings.model == "shannon":
        return ShannonRadio(settings, stations, timers, deliver, tally)
    if settings.model == "network":
        return NetworkRadio(settings, stations, timers, deliver, tally)
    return DsrcRadio(settings, stations, roadside, timers, seed, deliver, tally)
