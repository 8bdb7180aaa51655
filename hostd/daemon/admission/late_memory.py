"""Noticing that memory which a job has let go of is still on its way back.

A GB10 can show memory as available ten seconds after its process has ended. Until then it looks like another program's,
and the planner would stop a second job or a service to make up for it.
"""

from collections import Counter
from typing import NamedTuple

from hostd.core.claims import Amounts
from hostd.core.clock import Clock
from hostd.core.ledger import Ledger, total
from hostd.core.units import GIB

_PATIENCE_S = 15.0
_NOTABLE_BYTES = GIB


class _Fall(NamedTuple):
    """A fall in what the leases use."""

    at: float
    amounts: Amounts
    unowned_before: Amounts

    def is_missing_from(self, ledger: Ledger) -> bool:
        return ((_unowned(ledger) - self.unowned_before) & self.amounts).total() > _NOTABLE_BYTES


class LateMemory:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._last: Ledger | None = None
        self._falls: list[_Fall] = []

    @property
    def is_awaited(self) -> bool:
        return bool(self._falls)

    def review(self, ledger: Ledger) -> None:
        """Call after each reading."""
        now, before, self._last = self._clock.monotonic(), self._last or ledger, ledger
        large = (each for each in before.leases.values() if before.used_by(each).total() > _NOTABLE_BYTES)
        if fallen := total(before.used_by(each) - ledger.used_by(each) for each in large):
            self._falls.append(_Fall(now, fallen, _unowned(before)))
        self._falls = [each for each in self._falls if now - each.at < _PATIENCE_S and each.is_missing_from(ledger)]


def _unowned(ledger: Ledger) -> Amounts:
    """What is in use, but by no lease or service."""
    in_use = {name: pool.total_bytes - (pool.available_bytes or 0) for name, pool in ledger.pools.items()}
    return Counter(in_use) - total(account.used for account in ledger.accounts)
