"""From an order of jobs to their times: each in turn takes the first place where its whole claim fits its whole run.

A preemptible job may run in pieces instead. One that is running already is laid out like the rest, so an order that
gives its room to another is one that interrupts it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from hostd.core.claims import card_pool
from hostd.planner.clock import MINUTE_S, Span
from hostd.planner.day.timeline import Need, Packing, Timeline
from hostd.planner.runs import RESUMING_S
from hostd.planner.waiter import Waiter

_SHORTEST_PIECE_S = 20 * MINUTE_S


class Attempt(NamedTuple):
    """What it would mean to interrupt a task that is running."""

    lost_s: float
    cost: float  # in the units of `Task.worth`
    protected_until: float


@dataclass(eq=False)
class Task:
    """A waiter or a running preemptible job, in the terms that laying it out needs."""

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
    takes_risk: bool  # it gives way soon enough to borrow when a request may well come
    attempt: Attempt | None = None
    is_pinned: bool = False  # it is running, and no job may interrupt it yet
    parents: list["Task"] = field(default_factory=list)
    is_awaited: bool = False
    is_timed: bool = False  # it has a deadline or needs a loan, so it can be lost by waiting
    last_start_at: float = inf  # any later, and it misses its deadline or the last window that it fits
    loan_time: Sequence[Span] = ()  # before its deadline, if it needs a loan and may run in pieces

    @property
    def yields_if_late(self) -> bool:
        return not (self.is_awaited or self.is_starved or self.is_pinned)

    def is_lost_at(self, place: "Place") -> bool:
        """Whether it would be late there even if it ran short."""
        return place.end_at - self.leeway_s > self.due_at


class Place(NamedTuple):
    start_at: float
    end_at: float
    need: Need
    card: int | None
    allowed_s: float  # how long it may run before it keeps a service from waking on time
    pieces: tuple[Span, ...]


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
        for start_at, end_at in place.pieces:
            self.timeline.book(place.need.taken, start_at, end_at, place.allowed_s)
        self.places[task] = place

    def has_time_for(self, task: Task) -> bool:
        found = self.find(task)
        return found is not None and not task.is_lost_at(found)

    def find(self, task: Task) -> Place | None:
        ready_at = task.ready_at
        for parent in task.parents:
            ready_at = max(ready_at, self.places[parent].end_at if parent in self.places else inf)
        if ready_at >= self.horizon_at:
            return None
        if task.waiter.preemptible:
            return self._preemptible_place(task, ready_at)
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
                end_at = start_at + task.expected_s
                best = Place(start_at, end_at, need, card, allowed_s, ((start_at, end_at),))
        return best

    def _preemptible_place(self, task: Task, ready_at: float) -> Place | None:
        """It needs no margin before a recall, since it would be interrupted."""
        assert task.waiter.preemptible
        whole = self._soonest(task, ready_at, 0)
        if whole and whole.start_at == ready_at:
            return whole
        for need, card in task.options if task.attempt or task.waiter.preemptible.resumes else ():
            whole_at = whole.start_at if whole else inf
            if not (task.attempt or self.timeline.is_free_up_to_a_recall(need, ready_at, whole_at)):
                continue  # it could have no first piece, and this is much quicker to ask
            split = self._in_pieces(task, need, card, ready_at)
            if split and (task.attempt or not whole or split.end_at + RESUMING_S < whole.end_at):
                whole = split
        return whole

    def _in_pieces(self, task: Task, need: Need, card: int | None, at: float) -> Place | None:
        """A piece is planned to end only with a loan. If the loans in view do not finish the job, it has no end."""
        assert task.waiter.preemptible
        timeline, left_s, pieces = self.timeline, task.expected_s, []
        resumes = task.waiter.preemptible.resumes
        if task.attempt:
            if (until := timeline.free_until(need, at)) > at:
                pieces.append((at, until))
            left_s += task.attempt.lost_s - (until - at) * resumes
            at = until
        while (at := timeline.first_fit(need, at, min(left_s, _SHORTEST_PIECE_S) if resumes else left_s, 0)) < inf:
            until = timeline.free_until(need, at)
            if at + left_s <= until:
                pieces.append((at, at + left_s))
                break
            if timeline.is_recall(until):
                pieces.append((at, until))
                left_s += RESUMING_S - (until - at)
            at = until
        if not pieces or pieces[0][0] >= self.horizon_at:
            return None
        return Place(pieces[0][0], at + left_s, need, card, 0, tuple(pieces))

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
