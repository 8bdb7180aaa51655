"""What each job in a plan waits for, besides room."""

from collections.abc import Sequence
from math import inf

from hostd.core.reasons import PlannedLater, WaitsForQuiet
from hostd.planner.clock import format_clock
from hostd.planner.day.layout import Layout, Task
from hostd.planner.day.loans import Use
from hostd.planner.day.outlook import Outlook
from hostd.planner.snapshot import Snapshot


class Waits:
    """A job is held back only for the `pressing` jobs, which must keep their times. Others it may always pass."""

    def __init__(
        self,
        snapshot: Snapshot,
        outlook: Outlook,
        empty: Layout,
        layout: Layout,
        needed: Sequence[Use],
        pressing: Sequence[Task],
    ) -> None:
        self._snapshot, self._outlook, self._empty, self._layout = snapshot, outlook, empty, layout
        self._lenders = {task: use.window.lender.name for use in needed for task in use.borrowers}
        self._ahead = [task for task in pressing if layout.places[task].start_at > snapshot.now]
        self._committed = empty.copy()
        for task in {*pressing, *(task for task, place in layout.places.items() if place.start_at == snapshot.now)}:
            self._committed.book(task, layout.places[task])

    def of(self, task: Task) -> PlannedLater | WaitsForQuiet | None:
        now, place = self._snapshot.now, self._layout.places.get(task)
        start_at = place.start_at if place else None
        clock = format_clock(place.start_at, self._snapshot.utc_offset_s) if place else None
        if task.needs_loan and (lenders := self._outlook.lenders_for(task)):
            lender, is_preemptible = self._lenders.get(task, lenders[0]), task.waiter.preemptible is not None
            return WaitsForQuiet(lender, task.cautious_s, start_at, clock, is_preemptible, task.waiter.length_s == inf)
        ahead = next((each for each in self._ahead[:2] if each is not task), None)
        if ahead is None or start_at == now:
            return None
        if task not in self._committed.places and (found := self._committed.find(task)) and found.start_at == now:
            return None
        return PlannedLater(ahead.waiter.label, start_at, clock)
