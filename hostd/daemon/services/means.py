"""What the steps of one service work with."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hostd.core.clock import Clock
from hostd.core.ledger import Ledger
from hostd.daemon.admission.queue import Queue
from hostd.daemon.services.model import ServiceModel
from hostd.daemon.services.table import ServiceTable
from hostd.servers.operator import Operator
from hostd.servers.service import Service


@dataclass(frozen=True)
class Means:
    name: str
    table: ServiceTable
    operator: Operator
    model: ServiceModel
    queue: Queue
    ledger: Callable[[], Ledger]
    clock: Clock

    @property
    def service(self) -> Service:
        return self.table.get(self.name)

    def note(self, **changes: Any) -> None:
        self.table.note(self.name, **changes)

    def remember(self, **changes: Any) -> None:
        self.table.remember(self.name, **changes)

    async def until(self, condition: Callable[[], object], longest_s: float | None = None) -> None:
        """The condition is tested after each reading, and each change to a service."""
        with suppress(TimeoutError):
            async with asyncio.timeout(longest_s):
                while not condition():
                    await self.table.changed()
