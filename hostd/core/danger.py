"""How near the box is to running out, and which job to stop for it. The guard acts on this.

A box may live below its floor for weeks, and admitted work may fill it quickly. Neither is danger. Danger is a fall
that no lease accounts for, and it is measured as the time that the fall leaves before `critical`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from hostd.core.claims import HOST
from hostd.core.ledger import Account, Ledger, Pool, total
from hostd.core.units import MIB

REMEMBERED_S = 10.0  # for a slow leak to show
_RECENT_S = 0.4  # long enough that one burst of allocation does not pass for a trend
_LEAST_FALL_BYTES = 64 * MIB  # MemAvailable wanders by less
_MOST_CUSHION_BYTES = 256 * MIB
_NOTABLE_EXCESS_BYTES = 64 * MIB
_LAST_MOMENT_S = 0.5
_WORTH_STOPPING_BYTES = 256 * MIB


class Alarm(IntEnum):
    """Each step includes those before it."""

    CALM = 0
    HOLD = 1
    EVICT = 2
    RELEASE = 3
    STOP = 4


_SECONDS_LEFT = {Alarm.STOP: 1.5, Alarm.RELEASE: 3.0, Alarm.EVICT: 5.0, Alarm.HOLD: 8.0}


@dataclass(frozen=True)
class Sample:
    at: float
    available_bytes: int
    within_claims_bytes: int  # what leases use, as far as they were granted it
    jobs_bytes: int  # all that jobs use

    @classmethod
    def of(cls, ledger: Ledger, available_bytes: int, at: float) -> "Sample":
        within_claims = total(account.credited for account in ledger.accounts)
        return cls(at, available_bytes, within_claims[HOST], total(account.used for account in _jobs(ledger))[HOST])


@dataclass(frozen=True)
class Danger:
    alarm: Alarm = Alarm.CALM
    available_bytes: int = 0
    falling_bytes_per_s: float = 0
    victim: Account | None = None


def assess(samples: Sequence[Sample], ledger: Ledger) -> Danger:
    """`samples` come oldest first, and the last is the present."""
    host, now = ledger.pools[HOST], samples[-1]
    recent = next((each for each in reversed(samples) if now.at - each.at >= _RECENT_S), samples[0])
    falling = max(_unclaimed_fall(recent, now), _unclaimed_fall(samples[0], now))
    margin_bytes = now.available_bytes - host.critical_bytes - _cushion_bytes(host)
    left_s = max(0, margin_bytes) / falling if falling else math.inf
    over = [account for account in _jobs(ledger) if excess_bytes(account) > _NOTABLE_EXCESS_BYTES]
    if over and margin_bytes <= 0:
        left_s = 0
    alarm = next((step for step, within_s in _SECONDS_LEFT.items() if left_s < within_s), Alarm.CALM)
    if now.available_bytes > host.floor_bytes and alarm < Alarm.STOP:
        alarm = Alarm.CALM  # above the floor, only a fall too fast to wait for counts
    suspects = over or _bystanders(ledger, recent, now)
    victim = max(suspects, key=lambda each: (not each.is_lasting, excess_bytes(each)), default=None)
    return Danger(alarm, now.available_bytes, falling, victim if alarm is Alarm.STOP else None)


def excess_bytes(account: Account) -> int:
    """A server inside a job may hold the larger of the job's claim and its own share."""
    allowed = account.granted | total(service.share + service.start_peak for service in account.services)
    return account.used[HOST] - allowed[HOST]


def _jobs(ledger: Ledger) -> list[Account]:
    """Only these are hostd's to stop."""
    return [account for account in ledger.accounts if account.leases and account.leases[0].job_id]


def _unclaimed_fall(earlier: Sample, now: Sample) -> float:
    claimed_bytes = max(0, now.within_claims_bytes - earlier.within_claims_bytes)
    return _rate(earlier.available_bytes - now.available_bytes - claimed_bytes, earlier, now)


def _bystanders(ledger: Ledger, earlier: Sample, now: Sample) -> list[Account]:
    """Jobs within their claims are stopped only at the last moment, when something else is about to freeze the box."""
    fall_bytes = earlier.available_bytes - now.available_bytes - max(0, now.jobs_bytes - earlier.jobs_bytes)
    falling = _rate(fall_bytes, earlier, now)
    is_due = falling and now.available_bytes - falling * _LAST_MOMENT_S < ledger.pools[HOST].critical_bytes
    return [account for account in _jobs(ledger) if is_due and account.used[HOST] >= _WORTH_STOPPING_BYTES]


def _rate(fall_bytes: int, earlier: Sample, now: Sample) -> float:
    return fall_bytes / max(now.at - earlier.at, _RECENT_S) if fall_bytes >= _LEAST_FALL_BYTES else 0


def _cushion_bytes(host: Pool) -> int:
    return min(_MOST_CUSHION_BYTES, (host.floor_bytes - host.critical_bytes) // 4)
