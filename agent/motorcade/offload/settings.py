"""The [offload] table."""

from typing import Annotated, Any

from msgspec import Meta

from motorcade.jobs import Duration
from motorcade.settings import Settings


class OffloadSettings(Settings, frozen=True):
    """How this vehicle picks servers, and what it does for others."""

    policy: str = "lto-ata"
    options: dict[str, Any] = {}  # noqa: RUF012  (the policy's own, such as beta)
    local_first: bool = False  # keep whatever can meet its deadline here: LTO-ATA's role rule
    admission: bool = True  # a busy server declines
    give_up_s: Duration = 30.0  # for a task that names no limit of its own

    range_m: Annotated[float, Meta(gt=0, le=1000)] = 100.0
    range_filter: bool = True
    heading_tolerance_deg: Annotated[float, Meta(ge=0, le=180)] = 45.0
    heading_filter: bool = True

    serves: bool = True
    roadside: bool = False
    price_per_mb: Annotated[float, Meta(ge=0, le=1e6)] = 0.0
