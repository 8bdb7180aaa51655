"""How a table tells the rest of the daemon that one of its records has changed."""

from collections.abc import Callable
from typing import Generic, TypeVar

from hostd.core.jobs import Job
from hostd.core.leases import Lease
from hostd.core.swaps import Swap
from hostd.replies import GuardAction
from hostd.servers.service import Service

_News = TypeVar("_News")


class Topic(Generic[_News]):
    def __init__(self) -> None:
        self._subscribers: list[Callable[[_News], None]] = []

    def subscribe(self, tell: Callable[[_News], None]) -> None:
        """`tell` is called as each change is published. It must neither block nor raise."""
        self._subscribers.append(tell)

    def publish(self, news: _News) -> None:
        for tell in self._subscribers:
            tell(news)


class Events:
    def __init__(self) -> None:
        self.job = Topic[Job]()
        self.outlook = Topic[str]()  # the key of a waiter or job with a new reason, or a new fate for its deadline
        self.lease = Topic[Lease]()
        self.lease_ended = Topic[Lease]()
        self.service = Topic[Service]()
        self.swap = Topic[Swap]()
        self.guard = Topic[GuardAction]()
        self.round = Topic[None]()  # a reading has been taken, and decided on
