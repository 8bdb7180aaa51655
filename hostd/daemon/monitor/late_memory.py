"""Noticing that memory which a job has let go of is still on its way back.

A GB10 can show memory as available ten seconds after its process has ended. Until then it looks like another program's.
The planner would stop a second job or a service to make up for it, or give up on the waiter that it was freed for.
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

    def missing_from(self, ledger: Ledger) -> Amounts:
        return (_unowned(ledger) - self.unowned_before) & self.amounts


class LateMemory:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._last: Ledger | None = None
        self._falls: list[_Fall] = []

    def review(self, ledger: Ledger) -> None:
        """Call after each reading."""
        self._falls, self._last = self._awaited(ledger), ledger

    def missing_from(self, ledger: Ledger) -> Amounts:
        """The falls are measured as one, since memory that is missing does not say whose it was."""
        if not (falls := self._awaited(ledger)):
            return Counter()
        return falls[0]._replace(amounts=total(each.amounts for each in falls)).missing_from(ledger)

    def _awaited(self, ledger: Ledger) -> list[_Fall]:
        now, before, falls = self._clock.monotonic(), self._last or ledger, self._falls
        large = (each for each in before.leases.values() if before.used_by(each).total() > _NOTABLE_BYTES)
        if fallen := total(before.used_by(each) - ledger.used_by(each) for each in large):
            falls = [*falls, _Fall(now, fallen, _unowned(before))]
        recent = (each for each in falls if now - each.at < _PATIENCE_S)
        return [each for each in recent if each.missing_from(ledger).total() > _NOTABLE_BYTES]


def _unowned(ledger: Ledger) -> Amounts:
    """What is in use, but by no lease or service."""
    in_use = {name: pool.total_bytes - (pool.available_bytes or 0) for name, pool in ledger.pools.items()}
    return Counter(in_use) - total(account.used for account in ledger.accounts)
