"""Sensors for real agents: NMEA and CAN, served to their ordinary drivers."""

from motorcade.runtime.inputs import decoder_for, recorded_can, recorded_gnss
from motorcade_hil.feeds.feed import Feed

__all__ = ["Feed", "decoder_for", "recorded_can", "recorded_gnss"]
