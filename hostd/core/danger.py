"""How near the box is to running out, and what to stop for it. The guard acts on this.

A box may live below its floor for weeks, and admitted work may fill it quickly. Neither is danger. Danger is a fall
that no claim accounts for, and it is measured as the time that the fall leaves before `critical`.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal, NamedTuple

from hostd.core.claims import HOST
from hostd.core.ledger import Account, Ledger, Pool, ServiceHolding, total
from hostd.core.units import MIB

REMEMBERED_S = 10.0  # for a slow leak to show
_RECENT_S = 0.4  # long enough that one burst of allocation does not pass for a trend
_LEAST_FALL_BYTES = 64 * MIB  # MemAvailable wanders by less
_MOST_CUSHION_BYTES = 256 * MIB
_NOTABLE_EXCESS_BYTES = 64 * MIB
_LAST_MOMENT_S = 0.5
_STOP_SERVICE_S = 0.75  # later than a job, since a start takes minutes and its peak is only an estimate
_WORTH_STOPPING_BYTES = 256 * MIB
_CULPRITS_PART = 1 / 4  # of the fall


class Alarm(IntEnum):
    CALM = 0
    HOLD = 1
    EVICT = 2
    RELEASE = 3
    STOP = 4


_SECONDS_LEFT = {Alarm.STOP: 1.5, Alarm.RELEASE: 3.0, Alarm.EVICT: 5.0, Alarm.HOLD: 8.0}


class Key(NamedTuple):
    kind: Literal["job", "service"]
    id: str


@dataclass(frozen=True)
class Holder:
    """A job or a service at one moment, in the host's pool."""

    key: Key
    used_bytes: int
    size_bytes: int  # a job's claim, or a starting service's share. One that is serving has claimed no more growth.
    start_peak_bytes: int = 0
    is_starting: bool = False
    is_lasting: bool = False
    is_on_card: bool = False  # a service whose share is of a discrete card. It has claimed no size here.

    @classmethod
    def of_job(cls, job_id: str, account: Account) -> "Holder":
        """A server inside a job may hold the larger of the job's claim and its own share."""
        allowed = account.granted | total(service.share + service.start_peak for service in account.services)
        return cls(Key("job", job_id), account.used[HOST], allowed[HOST], is_lasting=account.is_lasting)

    @classmethod
    def of_service(cls, service: ServiceHolding) -> "Holder":
        sizes = service.used[HOST], service.share[HOST], service.start_peak[HOST]
        is_on_card = any(pool != HOST for pool in service.share + service.start_peak)
        return cls(Key("service", service.name), *sizes, service.is_starting, is_lasting=True, is_on_card=is_on_card)

    @property
    def is_job(self) -> bool:
        return self.key.kind == "job"

    @property
    def excess_bytes(self) -> int:
        return self.used_bytes - self.size_bytes - self.start_peak_bytes

    @property
    def is_past_its_size(self) -> bool:
        return self.used_bytes > self.size_bytes + _NOTABLE_EXCESS_BYTES

    @property
    def is_over_its_claim(self) -> bool:
        has_claim = self.is_job or (self.is_starting and not self.is_on_card)
        return has_claim and self.excess_bytes > _NOTABLE_EXCESS_BYTES


@dataclass(frozen=True)
class Sample:
    at: float
    available_bytes: int
    within_claims_bytes: int  # what leases use, as far as they were granted it
    holders: Mapping[Key, Holder]

    @classmethod
    def of(cls, ledger: Ledger, available_bytes: int, at: float) -> "Sample":
        firsts = ((each.leases[0], each) for each in ledger.accounts if each.leases)
        jobs = (Holder.of_job(lease.job_id, account) for lease, account in firsts if lease.job_id)
        holders = {each.key: each for each in (*jobs, *map(Holder.of_service, ledger.services))}
        return cls(at, available_bytes, sum(account.credited[HOST] for account in ledger.accounts), holders)

    @property
    def starts(self) -> list[Holder]:
        return [each for each in self.holders.values() if each.is_starting]

    def filled_in_from(self, earlier: "Sample") -> "Sample":
        """For when some use could not be measured: assume that no holder has shrunk, and that a start took any fall."""
        holders, fall_bytes = {}, earlier.available_bytes - self.available_bytes
        for key, holder in self.holders.items():
            before = earlier.holders.get(key, holder)
            used_bytes = before.used_bytes + fall_bytes * (holder.is_starting and before.is_starting)
            holders[key] = replace(holder, used_bytes=max(holder.used_bytes, used_bytes))
        within_claims_bytes = max(self.within_claims_bytes, earlier.within_claims_bytes)
        return replace(self, within_claims_bytes=within_claims_bytes, holders=holders)


@dataclass(frozen=True)
class Danger:
    alarm: Alarm = Alarm.CALM
    available_bytes: int = 0
    falling_bytes_per_s: float = 0
    suspect: Holder | None = None  # what would be stopped, if it came to that
    is_culprit: bool = False  # the suspect's own growth is much of the fall, so stopping it is enough
    must_stop: bool = False

    @property
    def short_bytes(self) -> int:
        """How much more memory would end the alarm, at the least."""
        return round(self.falling_bytes_per_s * _SECONDS_LEFT[Alarm.HOLD])

    @property
    def has_overshot(self) -> bool:
        """Whether the suspect took more than it was given. A start's peak counts only as far as the box had room."""
        if self.suspect is None:
            return False
        return self.suspect.is_over_its_claim or (self.is_culprit and self.suspect.is_past_its_size)


def assess(samples: Sequence[Sample], host: Pool, stoppable: Collection[Key]) -> Danger:
    """`samples` come oldest first, and the last is the present."""
    now = samples[-1]
    recent = next((each for each in reversed(samples) if now.at - each.at >= _RECENT_S), samples[0])
    spans, planned_low_bytes = (recent, samples[0]), _planned_low_bytes(samples, host)
    falling = max(_rate(_unclaimed_bytes(earlier, now, planned_low_bytes), earlier, now) for earlier in spans)
    holders = [each for each in now.holders.values() if each.key in stoppable]
    over = [each for each in holders if each.is_over_its_claim]

    margin_bytes = now.available_bytes - host.critical_bytes - _cushion_bytes(host)
    left_s = max(0, margin_bytes) / falling if falling else math.inf
    if over and margin_bytes <= 0:
        left_s = 0
    alarm = next((step for step, within_s in _SECONDS_LEFT.items() if left_s < within_s), Alarm.CALM)
    if now.available_bytes > host.floor_bytes and alarm < Alarm.STOP:
        alarm = Alarm.CALM  # above the floor, only a fall too fast to wait for counts

    def growth(holder: Holder) -> float:
        return max(_rate(_growth_bytes(holder, earlier), earlier, now) for earlier in spans)

    culprits = [each for each in holders if falling and growth(each) >= falling * _CULPRITS_PART]
    is_last_moment = _is_last_moment(host, recent, now, planned_low_bytes)
    large = [each for each in holders if is_last_moment and each.used_bytes >= _WORTH_STOPPING_BYTES]
    least_loss_first = (
        [each for each in culprits if each.is_job],
        culprits,
        over,
        [each for each in large if each.is_starting],
        [each for each in large if each.is_job],
    )
    suspects = next(filter(None, least_loss_first), [])
    suspect = max(suspects, key=lambda each: (not each.is_lasting, each.excess_bytes), default=None)
    if suspect is None or alarm < Alarm.STOP:
        must_stop = False
    elif suspect.is_starting and not suspect.is_past_its_size:  # it was admitted for this, and may be nearly done
        must_stop = is_last_moment
    else:
        must_stop = suspect.is_job or left_s < _STOP_SERVICE_S
    return Danger(alarm, now.available_bytes, falling, suspect, bool(culprits), must_stop)


def _planned_low_bytes(samples: Sequence[Sample], host: Pool) -> float:
    """Return how far the starts under way may take available memory. Until then, a fall is presumed to be theirs.

    That is a level and not their measured growth, since a driver may report 30 GiB some time after it has taken them.
    """

    def left_bytes(sample: Sample, *, with_peaks: bool) -> int:
        to_come = (each.size_bytes + with_peaks * each.start_peak_bytes - each.used_bytes for each in sample.starts)
        claimed_since_bytes = max(0, samples[-1].within_claims_bytes - sample.within_claims_bytes)
        return sample.available_bytes - claimed_since_bytes - sum(max(0, each) for each in to_come)

    # A start that runs on past its peak does so at full speed, so its peak counts only if that leaves room to stop it.
    least_bytes = {True: (host.floor_bytes + host.critical_bytes) // 2, False: host.critical_bytes}
    during = [each for each in samples if each.starts]
    for with_peaks in (True, False) if during else ():
        low_bytes = max(left_bytes(each, with_peaks=with_peaks) for each in during)
        if low_bytes >= least_bytes[with_peaks]:
            return low_bytes
    return math.inf


def _unclaimed_bytes(earlier: Sample, now: Sample, planned_low_bytes: float) -> float:
    claimed_bytes = max(0, now.within_claims_bytes - earlier.within_claims_bytes)
    by_jobs_bytes = sum(_growth_bytes(each, earlier) for each in now.holders.values() if each.is_job)
    not_by_starts_bytes = max(planned_low_bytes - now.available_bytes, by_jobs_bytes)
    return min(earlier.available_bytes - now.available_bytes - claimed_bytes, not_by_starts_bytes)


def _growth_bytes(holder: Holder, earlier: Sample) -> int:
    """A job's growth counts only beyond its claim."""
    before = earlier.holders.get(holder.key, holder)
    return max(0, holder.used_bytes - max(before.used_bytes, holder.size_bytes if holder.is_job else 0))


def _is_last_moment(host: Pool, earlier: Sample, now: Sample, planned_low_bytes: float) -> bool:
    """Work within its claim is stopped only when the box is about to freeze."""
    then_bytes, now_bytes = (
        sum(each.used_bytes for each in at.holders.values() if each.is_job) for at in (earlier, now)
    )
    fall_bytes = min(earlier.available_bytes - max(0, now_bytes - then_bytes), planned_low_bytes) - now.available_bytes
    soon_bytes = now.available_bytes - _rate(fall_bytes, earlier, now) * _LAST_MOMENT_S
    return soon_bytes < min(host.critical_bytes, now.available_bytes) and now.available_bytes < host.floor_bytes


def _rate(change_bytes: float, earlier: Sample, now: Sample) -> float:
    return change_bytes / max(now.at - earlier.at, _RECENT_S) if change_bytes >= _LEAST_FALL_BYTES else 0


def _cushion_bytes(host: Pool) -> int:
    return min(_MOST_CUSHION_BYTES, (host.floor_bytes - host.critical_bytes) // 4)
