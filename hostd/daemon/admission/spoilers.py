"""Finding the waiter that the planner fails on, so that the rest of the queue can go on without it."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Waiter


def find_spoiler(snapshot: Snapshot, plan: Callable[[Snapshot], object]) -> Waiter | None:
    """Return the first waiter that cannot be planned along with those ahead of it. None if no waiter is to blame."""
    waiters = list(snapshot.waiters)

    def fails_with_first(count: int) -> bool:
        try:
            plan(replace(snapshot, waiters=waiters[:count]))
        except Exception:
            return True
        return False

    count = bisect_left(range(len(waiters) + 1), True, key=fails_with_first)
    return waiters[count - 1] if 0 < count <= len(waiters) else None
