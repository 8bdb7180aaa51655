"""Why each job waits. A round decides few of a long queue's jobs one by one, so the rest are explained here."""

import asyncio
from collections.abc import Callable, Iterable

from hostd.core.reasons import Reason
from hostd.daemon.admission.queue import Queue
from hostd.daemon.events import Events
from hostd.daemon.faults import Faults
from hostd.planner.admit.plan import plan
from hostd.planner.snapshot import Snapshot

# These bound both the work, and the events that listeners get when one change gives every job a new reason.
_EXPLAINED_AT_ONCE = 50
_SHORTEST_GAP_S = 0.25


class WaitReasons:
    def __init__(
        self, queue: Queue, snapshot: Callable[[], Snapshot], events: Events, faults: Faults | None = None
    ) -> None:
        self._faults = faults or Faults()
        self._queue = queue
        self._snapshot = snapshot
        self._is_due = asyncio.Event()
        events.round.subscribe(lambda _: self._is_due.set() if queue else None)

    def of(self, keys: Iterable[str]) -> dict[str, Reason]:
        """Ask the planner now. A key that does not wait, or is about to be granted, is left out."""
        waiters = list(filter(None, map(self._queue.waiter, keys)))
        decisions: dict[str, object] = {each.key: self._queue.reason(each.key) for each in waiters}
        if in_line := [each for each in waiters if not self._queue.is_aside(each.key)]:
            with self._faults.contain("explaining why jobs wait"):
                decisions |= plan(self._snapshot(), explain=in_line).decisions
        return {each.key: reason for each in waiters if isinstance(reason := decisions[each.key], Reason)}

    async def keep_publishing(self) -> None:
        while await self._is_due.wait():
            self._is_due.clear()
            for key, reason in self.of(each.key for each in self._queue.next_to_explain(_EXPLAINED_AT_ONCE)).items():
                self._queue.note_reason(key, reason)
            await asyncio.sleep(_SHORTEST_GAP_S)
