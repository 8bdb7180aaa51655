"""The search for the order that gets the most priority-weighted work done in time.

It starts from the queue's order and leaves it only for a gain, so with nothing at risk priority and age decide. It is
seeded, and bounded by counts rather than by the clock, so the same snapshot always gives the same order.
"""

from collections.abc import Iterator, Sequence
from math import inf
from random import Random

from hostd.planner.day.layout import Layout, Task, parents_first
from hostd.planner.day.odds import chance_in_time

_TRIALS_PER_JOB = 6
_MOST_PLACEMENTS = 9_000
_SWAP_SHARE = 0.3
_ROUNDING = 1e-9
_CHECKPOINT_GAP = 8


def best_order(empty: Layout, queue: Sequence[Task], earlier: Sequence[Task], now: float) -> list[Task]:
    """`earlier` is the last plan's order, so that each search carries on from the one before."""
    first = parents_first([*(task for task in queue if task.is_pinned), *(task for task in queue if task.is_starved)])
    pinned = set(first)
    search = _Search(empty.filled(first), [task for task in queue if task not in pinned], now)
    if search.loss and len(search.order) > 1:
        search.improve([task for task in earlier if task not in pinned])
    return first + search.order


class _Search:
    def __init__(self, start: Layout, queue: list[Task], now: float) -> None:
        self._queue, self._now = queue, now
        self._members = set(queue)
        self._layouts = [(start, 0.0)]  # before each job of the best order, with the loss so far
        self._placements_left = _MOST_PLACEMENTS
        self.order: list[Task] = []
        self.loss = inf
        self._consider(queue)

    def improve(self, earlier: list[Task]) -> None:
        for order in (earlier, *self._rules_of_thumb()):
            self._consider(order)
        random = Random(int(self._now))
        for _ in range(_TRIALS_PER_JOB * len(self.order)):
            if self._placements_left <= 0 or not self.loss:
                break
            self._consider(self._neighbour(random))
        self._consider(self._tidied(), slack=2 * _ROUNDING)

    def _rules_of_thumb(self) -> Iterator[list[Task]]:
        timed = [task for task in self._queue if task.is_timed]
        rest = [task for task in self._queue if not task.is_timed]
        for order in (
            sorted(timed, key=lambda task: task.last_start_at) + rest,
            sorted(timed, key=lambda task: -task.worth / task.expected_s) + rest,
            sorted(timed, key=lambda task: (not task.needs_loan, -task.worth / task.expected_s)) + rest,
        ):
            yield order
            if any(task.attempt for task in order):
                yield sorted(order, key=lambda task: not task.attempt)

    def _neighbour(self, random: Random) -> list[Task]:
        order = self.order[:]
        one, other = random.sample(range(len(order)), 2)
        if random.random() < _SWAP_SHARE:
            order[one], order[other] = order[other], order[one]
        else:
            order.insert(other, order.pop(one))
        return order

    def _tidied(self) -> list[Task]:
        """Put the jobs that have no time to keep back in the queue's order among themselves."""
        rest = (task for task in self._queue if not task.is_timed)
        return [task if task.is_timed else next(rest) for task in self.order]

    def _consider(self, order: list[Task], slack: float = 0) -> None:
        """Keep `order` if it loses less. Lay it out only from where it differs, and only until it has lost more."""
        order = [task for task in parents_first(order) if task in self._members]
        self._placements_left -= len(order) // _CHECKPOINT_GAP  # what the bookkeeping costs
        same = next((index for index, task in enumerate(self.order) if task is not order[index]), len(self.order))
        mark = min(same // _CHECKPOINT_GAP, len(self._layouts) - 1)
        layouts = self._layouts[: mark + 1]
        layout, loss = layouts[-1][0].copy(), layouts[-1][1]
        limit = self.loss * (1 - _ROUNDING + slack)
        for index in range(mark * _CHECKPOINT_GAP, len(order)):
            task = order[index]
            self._placements_left -= 1
            place = layout.place(task)
            if task.is_timed:
                loss += task.worth * (1 - chance_in_time(task, place, self._now) if place else 1)
            if task.attempt and not (place and place.start_at == self._now and len(place.pieces) == 1):
                loss += task.attempt.cost
            if loss > limit:
                return
            if (index + 1) % _CHECKPOINT_GAP == 0:
                layouts.append((layout.copy(), loss))
        self.order, self.loss, self._layouts = order, loss, layouts
