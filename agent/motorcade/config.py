"""An agent's config file."""

from pathlib import Path

from msgspec import field

from motorcade import local_api, settings
from motorcade.node import NodeSettings
from motorcade.runtime.broker_settings import BrokerSettings
from motorcade.runtime.executor import ComputeSettings
from motorcade.runtime.recording import RecordSettings
from motorcade.vehicle.settings import CanSettings, GnssSettings


class Config(NodeSettings, frozen=True, kw_only=True):
    """Paths are relative to the file."""

    identity: Path
    socket: Path = field(default_factory=local_api.default_socket)
    state_dir: Path | None = None  # by default the user's own, with a folder for each identity
    broker: BrokerSettings = field(default_factory=BrokerSettings)
    gnss: GnssSettings = field(default_factory=GnssSettings)
    can: CanSettings = field(default_factory=CanSettings)
    compute: ComputeSettings = field(default_factory=ComputeSettings)
    record: RecordSettings = field(default_factory=RecordSettings)


def load_config(path: Path, overrides: list[str] | None = None) -> Config:
    return settings.load(Config, path, overrides or ())
