"""The cheapest set of offers that together cover a shortage."""

from collections.abc import Sequence
from math import inf

from hostd.core.claims import Amounts

_MOST_SETS_TRIED = 2000  # all that eleven offers make. With more, the best found by then will do.


def cheapest_cover(short: Amounts, offers: Sequence[tuple[Amounts, float]]) -> list[int] | None:
    """Return positions in `offers`, or None if all would not do. Each offer is what it frees, and a cost above zero."""
    useful = [index for index, (frees, _) in enumerate(offers) if frees & short]
    useful.sort(key=lambda index: offers[index][1] / (offers[index][0] & short).total())
    best: list[int] | None = None
    best_cost, tried = inf, 0

    def extend(chosen: list[int], cost: float, left: Amounts, start: int) -> None:
        nonlocal best, best_cost, tried
        if not left:
            best, best_cost = chosen, cost
        for position in range(start, len(useful) if left else 0):
            frees, more = offers[useful[position]]
            if frees & left and cost + more < best_cost and tried < _MOST_SETS_TRIED:
                tried += 1
                extend([*chosen, useful[position]], cost + more, left - frees, position + 1)

    if not short - sum((frees for frees, _ in offers), Amounts()):
        extend([], 0, short, 0)
    return best
