"""Turns an honest node into a cheat or a traitor. Nothing in the agent knows of it."""

import random
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import structs

from motorcade.committee.roster import Roster
from motorcade.committee.settings import CommitteeSettings
from motorcade.jobs import JobReport
from motorcade.node import Node
from motorcade_hil.committee.settings import Treason
from motorcade_hil.committee.traitors import Traitor


def corrupt(node: Node, cheat_share: float, treason: Treason | None) -> None:
    if cheat_share:
        _make_cheat(node, cheat_share)
    if treason:
        _make_traitor(node, treason)


def _make_cheat(node: Node, share: float) -> None:
    """All cheats spoil a result in the same way, so that they back each other up."""
    honest, counters = node.compute.start, node.context.counters
    rng = random.Random(node.context.rng.random())

    def start(
        service: str,
        payload: bytes,
        limit_s: float,
        then: Callable[[JobReport], None],
        **terms: Any,  # noqa: ANN401
    ) -> int:
        def spoil(report: JobReport) -> None:
            counters["cheat.served"] += 1
            if report.error is None and rng.random() < share:
                counters["cheat.spoiled"] += 1
                output = report.output[:-1] + bytes([report.output[-1] ^ 1])
                report = structs.replace(report, output=output)
            then(report)

        return honest(service, payload, limit_s, then if terms["own"] else spoil, **terms)

    node.compute.start = start  # type: ignore[method-assign]


def _make_traitor(node: Node, treason: Treason) -> None:
    honest = node.join

    def join(settings: CommitteeSettings, rosters: Sequence[Roster]) -> None:
        honest(settings, rosters)
        if node.committee is not None and node.committee.member is not None:
            rng = random.Random(node.context.rng.random())
            Traitor(node.committee.member.replica, treason, rng)

    node.join = join  # type: ignore[method-assign]
