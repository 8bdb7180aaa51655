"""From an order of jobs to their times: each in turn takes the first place where its whole claim fits its whole run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from hostd.core.claims import card_pool
from hostd.planner.day.timeline import Need, Packing, Timeline
from hostd.planner.waiter import Waiter


@dataclass(eq=False)
class Task:
    """A waiter, in the terms that laying it out needs."""

    waiter: Waiter
    options: list[tuple[Need, int | None]]  # each with its card
    expected_s: float
    cautious_s: float
    leeway_s: float  # how much sooner than expected it may well end
    worth: float  # priority times memory times duration
    due_at: float
    ready_at: float  # when the running jobs that it follows should have ended
    is_starved: bool
    uses_floor: bool  # so that no loan is made for its sake
    needs_loan: bool  # it can never fit beside the services
    parents: list["Task"] = field(default_factory=list)
    is_awaited: bool = False
    is_timed: bool = False  # it has a deadline or needs a loan, so it can be lost by waiting
    last_start_at: float = inf  # any later, and it misses its deadline or the last window that it fits

    @property
    def yields_if_late(self) -> bool:
        return not (self.is_awaited or self.is_starved)

    def is_lost_at(self, place: "Place") -> bool:
        """Whether it would be late there even if it ran short."""
        return place.end_at - self.leeway_s > self.due_at


class Place(NamedTuple):
    start_at: float
    end_at: float
    need: Need
    card: int | None
    allowed_s: float  # how long it may run before it keeps a service from waking on time


class Worth(NamedTuple):
    starved_jobs: int  # placing these outweighs all the rest
    work: float


@dataclass
class Layout:
    timeline: Timeline
    packing: Packing
    horizon_at: float
    places: dict[Task, Place] = field(default_factory=dict)

    def copy(self) -> "Layout":
        return Layout(self.timeline.copy(), self.packing, self.horizon_at, self.places.copy())

    def place(self, task: Task, *, even_late: bool = False) -> Place | None:
        """Book `task`, unless it finds no place, or would miss its deadline and so should make way for the rest."""
        found = self.find(task)
        if found is None or (task.is_lost_at(found) and task.yields_if_late and not even_late):
            return None
        self.book(task, found)
        return found

    def book(self, task: Task, place: Place) -> None:
        self.timeline.book(place.need.taken, place.start_at, task.expected_s, place.allowed_s)
        self.places[task] = place

    def find(self, task: Task) -> Place | None:
        ready_at = task.ready_at
        for parent in task.parents:
            ready_at = max(ready_at, self.places[parent].end_at if parent in self.places else inf)
        if ready_at >= self.horizon_at:
            return None
        safe = self._soonest(task, ready_at, task.cautious_s)
        if not task.needs_loan or (safe and safe.end_at <= task.due_at):
            return safe
        # Rather than lose the job, settle for a loan that is only long enough for a typical run.
        tight = self._soonest(task, ready_at, task.expected_s)
        if safe and tight and (tight.start_at == safe.start_at or task.is_lost_at(tight)):
            return safe
        return tight

    def _soonest(self, task: Task, ready_at: float, allowed_s: float) -> Place | None:
        best = None
        for need, card in task.options:
            start_at = self.timeline.first_fit(need, ready_at, task.expected_s, allowed_s)
            if start_at < self.horizon_at and (best is None or self._is_better(start_at, card, best)):
                best = Place(start_at, start_at + task.expected_s, need, card, allowed_s)
        return best

    def filled(self, order: Sequence[Task]) -> "Layout":
        """Return this with all of `order` laid out. Jobs that will be late go behind those that will not."""
        layout = self.copy()
        for task in [task for task in order if not layout.place(task)]:
            layout.place(task, even_late=True)
        return layout

    def worth_of(self, order: Sequence[Task]) -> Worth:
        layout = self.copy()
        placed = [task for task in order if layout.place(task)]
        return Worth(sum(task.is_starved for task in placed), sum(task.worth for task in placed))

    def _is_better(self, start_at: float, card: int | None, other: Place) -> bool:
        """Sooner, or as soon and on an emptier card."""
        if start_at != other.start_at or card is None or other.card is None:
            return start_at < other.start_at
        room = self.timeline.room_at(start_at)
        return self.packing.amount(room, card_pool(card)) > self.packing.amount(room, card_pool(other.card))


def parents_first(order: Iterable[Task]) -> list[Task]:
    """Bring forward the jobs that others follow, so that each is as urgent as the most urgent job that awaits it."""
    done: dict[Task, None] = {}
    entered: set[Task] = set()
    for task in order:
        if not task.parents:
            done[task] = None
            continue
        stack = [task]
        while stack:
            if stack[-1] in entered:
                done[stack.pop()] = None
            else:
                entered.add(stack[-1])
                stack += [parent for parent in reversed(stack[-1].parents) if parent not in entered]
    return list(done)
