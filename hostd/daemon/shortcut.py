"""Granting a lease without going through a long queue, which takes a tenth of a second for a thousand jobs.

Waiting jobs bear on a lease in two ways: the first in line has a reservation, and any of them may be granted before it.
So while no job has changed since a full round, it is enough to plan for the leases and that one job, on a new reading.
Only grants are taken from such a plan. All else is left to a full round, and one still comes at the usual gap.
"""

import time
from collections.abc import Mapping

from hostd.core.claims import Grant
from hostd.daemon.events import Events
from hostd.planner.admit.plan import Decision, Snapshot, Waiter
from hostd.replies import Event

_LONG_QUEUE = 50


class Shortcut:
    def __init__(self, events: Events) -> None:
        self.first_in_line: list[Waiter] = []  # one or none
        self._open_until = 0.0
        events.subscribe(self._note)

    @property
    def open_for_s(self) -> float:
        return max(0, self._open_until - time.monotonic())

    def open(self, snapshot: Snapshot, first_in_line: Waiter | None, duration_s: float) -> None:
        """Call after a full round that granted nothing."""
        if len(snapshot.waiters) >= _LONG_QUEUE:
            self.first_in_line = [first_in_line] if first_in_line else []
            self._open_until = time.monotonic() + duration_s

    def close(self) -> None:
        self._open_until = 0

    def grants(self, decisions: Mapping[str, Decision], applicants: list[Waiter]) -> list[tuple[Waiter, Grant]] | None:
        """Return a grant for every applicant, or None if it takes a full round. GPU work may need an eviction."""
        granted = {key: decision for key, decision in decisions.items() if isinstance(decision, Grant)}
        if granted.keys() != {each.key for each in applicants} or any(each.claim.uses_gpu for each in applicants):
            return None
        return [(each, granted[each.key]) for each in applicants] if self.open_for_s else None

    def _note(self, event: Event) -> None:
        if event["type"] not in ("lease", "lease_ended"):
            self.close()
