"""Noticing that memory which a job or a server has let go of is still on its way back.

A GB10 can show memory as available ten seconds after its process has ended. Until then it looks like another program's.
The planner would stop a second job or a service to make up for it, or give up on the waiter that it was freed for.

So when their use falls and other programs' seems to rise, the rise is awaited for a while. This is a guess, since
another program may really have grown just then. Nothing is granted on it.
"""

from collections import Counter
from typing import NamedTuple

from hostd.core.claims import HOST, Amounts
from hostd.core.clock import Clock
from hostd.core.ledger import Account, Ledger, total
from hostd.core.units import GIB

_PATIENCE_S = 15.0
_NOTABLE_BYTES = GIB


class _Fall(NamedTuple):
    """A fall in what the leases and services use."""

    at: float
    missing: Amounts


class _Awaited(NamedTuple):
    falls: list[_Fall]  # oldest first
    of_others: Amounts  # what other programs really hold


class LateMemory:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._last: Ledger | None = None
        self._awaited: _Awaited | None = None

    def review(self, ledger: Ledger) -> None:
        """Call after each reading."""
        if _is_read(ledger):
            self._awaited, self._last = self._awaited_in(ledger), ledger

    def missing_from(self, ledger: Ledger) -> Amounts:
        awaited = self._awaited_in(ledger) if _is_read(ledger) else None
        return total(each.missing for each in awaited.falls) if awaited else Counter()

    def _awaited_in(self, ledger: Ledger) -> _Awaited | None:
        now, before = self._clock.monotonic(), self._last or ledger
        large = (each for each in _holders(before) if each.used.total() > _NOTABLE_BYTES)
        fallen = total(each.used - _still_used(each, ledger) for each in large)
        if not (fallen or self._awaited):
            return None
        falls, of_others = self._awaited or _Awaited([], _unowned(before))
        of_others = total([of_others, *(each.missing for each in falls if now - each.at >= _PATIENCE_S)])
        recent = [each for each in [*falls, _Fall(now, fallen)] if now - each.at < _PATIENCE_S]
        still_missing = _share_out(_unowned(ledger) - of_others, recent)
        return _Awaited(still_missing, of_others) if still_missing else None


def _share_out(missing: Amounts, falls: list[_Fall]) -> list[_Fall]:
    """What has come back is taken to be the oldest falls'."""
    shared: list[_Fall] = []
    for fall in reversed(falls):
        if (part := fall.missing & missing).total() > _NOTABLE_BYTES:
            shared.insert(0, _Fall(fall.at, part))
            missing = missing - part
    return shared


def _is_read(ledger: Ledger) -> bool:
    return ledger.pools[HOST].available_bytes is not None


def _holders(ledger: Ledger) -> list[Account]:
    """A job that a service does is left out, since its use is the service's too."""
    return [each for each in ledger.accounts if not (each.leases and each.leases[0].service)]


def _still_used(earlier: Account, ledger: Ledger) -> Amounts:
    if earlier.leases:
        return ledger.used_by(earlier.leases[0])
    return total(each.used if each.is_whole else earlier.used for each in ledger.services if each.name == earlier.name)


def _unowned(ledger: Ledger) -> Amounts:
    """What is in use, but by no lease or service."""
    in_use = {name: pool.total_bytes - (pool.available_bytes or 0) for name, pool in ledger.pools.items()}
    return Counter(in_use) - total(account.used for account in _holders(ledger))
