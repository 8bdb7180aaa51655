"""How near the box is to running out, and which job to stop for it. The guard acts on this.

A box may live below its floor for weeks, and admitted work may fill it quickly. Neither is danger. Danger is a fall
that no lease accounts for, and it is measured as the time that the fall leaves before `critical`.
"""

import math
from collections.abc import Collection, Sequence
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
    services_bytes: int

    @classmethod
    def of(cls, ledger: Ledger, available_bytes: int, at: float) -> "Sample":
        within_claims = total(account.credited for account in ledger.accounts)
        in_jobs, in_services = (total(each.used for each in holders) for holders in (_jobs(ledger), ledger.services))
        return cls(at, available_bytes, within_claims[HOST], in_jobs[HOST], in_services[HOST])


@dataclass(frozen=True)
class Danger:
    alarm: Alarm = Alarm.CALM
    available_bytes: int = 0
    falling_bytes_per_s: float = 0
    victim: Account | None = None


def assess(samples: Sequence[Sample], ledger: Ledger, dealt_with: Collection[str] = ()) -> Danger:
    """`samples` come oldest first, and the last is the present. No job in `dealt_with` is chosen again."""
    host, now = ledger.pools[HOST], samples[-1]
    recent = next((each for each in reversed(samples) if now.at - each.at >= _RECENT_S), samples[0])
    falling = max(_rate(_unclaimed_bytes(earlier, now, ledger), earlier, now) for earlier in (recent, samples[0]))
    jobs = [account for account in _jobs(ledger) if account.leases[0].job_id not in dealt_with]
    margin_bytes = now.available_bytes - host.critical_bytes - _cushion_bytes(host)
    left_s = max(0, margin_bytes) / falling if falling else math.inf
    over = [account for account in jobs if excess_bytes(account) > _NOTABLE_EXCESS_BYTES]
    if over and margin_bytes <= 0:
        left_s = 0
    alarm = next((step for step, within_s in _SECONDS_LEFT.items() if left_s < within_s), Alarm.CALM)
    if now.available_bytes > host.floor_bytes and alarm < Alarm.STOP:
        alarm = Alarm.CALM  # above the floor, only a fall too fast to wait for counts
    is_last_moment = _is_last_moment(ledger, recent, now)
    suspects = over or [account for account in jobs if is_last_moment and account.used[HOST] >= _WORTH_STOPPING_BYTES]
    victim = max(suspects, key=lambda each: (not each.is_lasting, excess_bytes(each)), default=None)
    return Danger(alarm, now.available_bytes, falling, victim if alarm is Alarm.STOP else None)


def excess_bytes(account: Account) -> int:
    """A server inside a job may hold the larger of the job's claim and its own share."""
    allowed = account.granted | total(service.share + service.start_peak for service in account.services)
    return account.used[HOST] - allowed[HOST]


def _jobs(ledger: Ledger) -> list[Account]:
    """Only these are hostd's to stop."""
    return [account for account in ledger.accounts if account.leases and account.leases[0].job_id]


def _unclaimed_bytes(earlier: Sample, now: Sample, ledger: Ledger) -> int:
    claimed_bytes = max(0, now.within_claims_bytes - earlier.within_claims_bytes)
    return earlier.available_bytes - now.available_bytes - claimed_bytes - _safe_start_bytes(earlier, now, ledger)


def _safe_start_bytes(earlier: Sample, now: Sample, ledger: Ledger) -> int:
    """A starting service's growth is accounted for while the box has room for the rest of its share, or its peak."""
    to_come = total(
        each.promised(with_peak=False) or each.promised(with_peak=True) for each in ledger.services if each.is_starting
    )
    has_room = 0 < to_come[HOST] <= now.available_bytes - ledger.pools[HOST].critical_bytes
    return max(0, now.services_bytes - earlier.services_bytes) if has_room else 0


def _is_last_moment(ledger: Ledger, earlier: Sample, now: Sample) -> bool:
    """Jobs within their claims are stopped only when something else is about to freeze the box."""
    host, in_jobs_bytes = ledger.pools[HOST], max(0, now.jobs_bytes - earlier.jobs_bytes)
    fall_bytes = earlier.available_bytes - now.available_bytes - in_jobs_bytes - _safe_start_bytes(earlier, now, ledger)
    soon_bytes = now.available_bytes - _rate(fall_bytes, earlier, now) * _LAST_MOMENT_S
    return soon_bytes < min(host.critical_bytes, now.available_bytes) and now.available_bytes < host.floor_bytes


def _rate(fall_bytes: int, earlier: Sample, now: Sample) -> float:
    return fall_bytes / max(now.at - earlier.at, _RECENT_S) if fall_bytes >= _LEAST_FALL_BYTES else 0


def _cushion_bytes(host: Pool) -> int:
    return min(_MOST_CUSHION_BYTES, (host.floor_bytes - host.critical_bytes) // 4)
