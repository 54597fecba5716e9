"""Which coalitions a server buys, and how their members share the price."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Literal

from msgspec import Struct

from motorcade.learning import value
from motorcade.learning.game import Coalition, Game

Ranking = Literal["value", "type"]


class Purchase(Struct, frozen=True):
    """Some or all of one coalition's samples."""

    coalition: Coalition
    samples: int
    price: float


def preference(game: Game, coalition: Coalition, ranking: Ranking) -> float:
    """Eq 17 as printed (`type`), which favours small coalitions, or value for a sample's price."""
    data = game.pooled(coalition)
    value_for_money = value.data_value(data, game.pricing) / game.worth(coalition)
    return math.log1p(value_for_money) if ranking == "type" else value_for_money * data.samples


def buy(  # noqa: PLR0913
    game: Game,
    partition: Iterable[Coalition],
    samples: int,
    *,
    budget: float | None = None,
    ranking: Ranking = "value",
    lot: int = 1,
) -> list[Purchase]:
    """Section 4.3: the most preferred first, a part pro rata, and in whole lots of samples."""
    purchases = []
    money = math.inf if budget is None else budget
    ranked = sorted(partition, key=lambda one: (-preference(game, one, ranking), min(one)))
    for coalition in ranked:
        held = game.pooled(coalition).samples
        each = game.worth(coalition) / held
        taken = lot * math.floor(min(held, samples + lot - 1, money / each) / lot)
        if taken > 0:
            purchases.append(Purchase(coalition, taken, taken * each))
            samples -= taken
            money -= taken * each
    return purchases


def contributions(game: Game, coalition: Coalition) -> dict[int, float]:
    """Eq 14 for each member. One that lowers the worth, as it can under BCS, counts as 0."""
    return {member: max(game.utility(member, coalition), 0.0) for member in sorted(coalition)}


def apportion(total: int, weights: Mapping[int, float]) -> dict[int, int]:
    """Whole shares that add up to `total` exactly, by the largest remainder.

    Marginal contributions add up to more than a coalition's worth, so payouts are scaled by this.
    """
    parts = {key: Fraction(one if any(weights.values()) else 1) for key, one in weights.items()}
    whole = sum(parts.values())
    exact = {key: total * part / whole for key, part in parts.items()}
    shares = {key: math.floor(share) for key, share in exact.items()}
    by_remainder = sorted(exact, key=lambda key: shares[key] - exact[key])
    for key in by_remainder[: total - sum(shares.values())]:
        shares[key] += 1
    return shares
