"""The built-in policies, one a file, and finding a policy by name."""

import importlib
import random
from pathlib import Path

from motorcade import settings
from motorcade.errors import InputError
from motorcade.offload.policy import Policy
from motorcade.offload.settings import OffloadSettings

BUILT_IN = {
    "local": "local:Local",
    "lto-ata": "lto_ata:LtoAta",
}


def make_policy(offload: OffloadSettings, rng: random.Random) -> Policy:
    name = offload.policy.lower()
    if name not in BUILT_IN:
        raise InputError(f"offload.policy: {settings.unknown('policy', offload.policy, BUILT_IN)}")
    module, _, attribute = BUILT_IN[name].partition(":")
    kind: type[Policy] = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return kind(settings.convert(kind.Options, offload.options, "offload.options", Path()), rng)
