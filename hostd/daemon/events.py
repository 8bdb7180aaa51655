"""How a table tells the rest of the daemon that one of its records has changed."""

from collections.abc import Callable
from typing import Generic, TypeVar

from hostd.core.jobs import Job
from hostd.core.leases import Lease
from hostd.core.swaps import Swap
from hostd.daemon.faults import Faults
from hostd.replies import Freeze, GuardAction
from hostd.servers.service import Service

_News = TypeVar("_News")


class Topic(Generic[_News]):
    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._subscribers: list[tuple[str, Callable[[_News], None]]] = []

    def subscribe(self, tell: Callable[[_News], None]) -> None:
        """`tell` is called as each change is published. It must not block. If it raises, the others still hear."""
        self._subscribers.append((f"passing news to {getattr(tell, '__qualname__', 'a subscriber')}", tell))

    def publish(self, news: _News) -> None:
        for part, tell in self._subscribers:
            with self._faults.contain(part):
                tell(news)


class Events:
    def __init__(self, faults: Faults | None = None) -> None:
        faults = faults or Faults()
        self.job = Topic[Job](faults)
        self.outlook = Topic[str](faults)  # the key of a waiter or job with a new reason, or a deadline with a new fate
        self.lease = Topic[Lease](faults)
        self.lease_ended = Topic[Lease](faults)
        self.service = Topic[Service](faults)
        self.swap = Topic[Swap](faults)
        self.guard = Topic[GuardAction](faults)
        self.freeze = Topic[Freeze](faults)  # once, at the first start after the box froze or lost power
        self.round = Topic[None](faults)  # a reading has been taken, and decided on
