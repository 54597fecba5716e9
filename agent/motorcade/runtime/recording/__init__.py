"""Opt-in recording of what an agent sensed, heard and did, in MCAP files."""

from motorcade.runtime.recording.recorder import Recorder, RecordSettings

__all__ = ["RecordSettings", "Recorder"]
