"""UCB-TA: LTO-ATA with trustfulness alone."""

from motorcade.offload.policies.lto_ata import trustfulness
from motorcade.offload.policies.ucb1 import Ucb1
from motorcade.offload.policy import Candidate


class UcbTa(Ucb1):
    """Favours a server whose share of the picks is near a half."""

    def weight(self, server: Candidate, share: float) -> float:  # noqa: ARG002
        return 1 - trustfulness(share)
