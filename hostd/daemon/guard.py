"""Keeping the box from running out when admission was not enough. `hostd.core.danger` judges; this acts and records."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

from hostd import replies
from hostd.config import GuardMode
from hostd.core.claims import HOST
from hostd.core.clock import Clock
from hostd.core.danger import REMEMBERED_S, Alarm, Danger, Sample, assess, excess_bytes
from hostd.core.ledger import Account, Ledger
from hostd.core.reasons import MemoryFalling
from hostd.core.units import GIB, MIB, format_size
from hostd.daemon.events import Events
from hostd.daemon.jobs.table import JobTable
from hostd.store.database import Store

_log = logging.getLogger(__name__)

_FASTEST_FALL_BYTES_PER_S = 16 * GIB  # training has taken 21 GiB in a second and a half
_SHORTEST_GAP_S, _LONGEST_GAP_S = 0.05, 1.0
_NOTABLE_FALL_BYTES = 32 * MIB
_LOOK_AHEAD_S = 4.0
_STALLED_AFTER_S = 0.5
_CALM_AFTER_S = 3.0
_VICTIM_PATIENCE_S = 2.0  # for its memory to come back, before another is chosen
_KILL_PATIENCE_S = 10.0  # for an engine to kill a container
_ACTIONS_KEPT = 100
_NOTE = "guard"


class Remedies(NamedTuple):
    evict: Callable[[], object]
    release_idle: Callable[[bool], list[str]]  # given whether it is for real, it returns the services' names
    kill: Callable[[str, str, Callable[[str | None], None]], None]  # as `Supervisor.kill`


@dataclass
class Guard:
    """The one part that acts without the planner. It reports afterwards, and its alarm goes into the snapshot."""

    mode: GuardMode
    _store: Store
    _events: Events
    _jobs: JobTable
    _remedies: Remedies
    _ledger: Callable[[], Ledger]
    _available_bytes: Callable[[], int | None]  # read afresh, and cheaply
    _wake: Callable[[], None]
    _clock: Clock
    _samples: deque[Sample] = field(default_factory=deque)
    _danger: Danger = field(default_factory=Danger)  # the latest that was not calm
    _reached: Alarm = Alarm.CALM  # in this episode
    _calm_at: float = 0
    _next_victim_at: float = 0
    _dealt_with: set[str] = field(default_factory=set)  # the jobs that it has stopped, or in a dry run would have
    _unrecorded: list[tuple[replies.GuardStep, str, str | None, Danger]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.actions = cast(list[replies.GuardAction], self._store.note(_NOTE, list[dict[str, Any]]) or [])

    async def keep_watch(self) -> None:
        """Read the one cheap figure as often as it could matter, and call for a whole reading when it falls."""
        host, noted_bytes, noted_at = self._ledger().pools[HOST], 0, 0.0
        while self.mode != "off":
            now, available_bytes = self._clock.monotonic(), self._available_bytes() or 0
            fall_bytes = noted_bytes - available_bytes
            if (
                fall_bytes > _NOTABLE_FALL_BYTES
                and available_bytes - fall_bytes / (now - noted_at) * _LOOK_AHEAD_S < host.floor_bytes
            ):
                self._wake()
                is_stalled = self._samples and now - self._samples[-1].at > _STALLED_AFTER_S
                if is_stalled and available_bytes < host.floor_bytes:
                    self.review(self._ledger(), available_bytes)  # a whole reading can hang just when memory runs out
            if not 0 <= fall_bytes <= _NOTABLE_FALL_BYTES or now - noted_at > _LONGEST_GAP_S:
                noted_bytes, noted_at = available_bytes, now
            gap_s = (available_bytes - host.critical_bytes) / _FASTEST_FALL_BYTES_PER_S
            is_urgent = self._jobs.running or self._reached
            await asyncio.sleep(min(max(gap_s, _SHORTEST_GAP_S), _LONGEST_GAP_S) if is_urgent else _LONGEST_GAP_S)

    def review(self, ledger: Ledger, available_bytes: int | None) -> None:
        if available_bytes is None or self.mode == "off":
            return
        now = self._clock.monotonic()
        # A job that has gone out of sight, as when a reading hangs, is no smaller for that.
        ledger = replace(
            ledger, used={key: seen | ledger.used.get(key, seen) for key, seen in ledger.last_seen.items()}
        )
        self._dealt_with = {job_id for job_id in self._dealt_with if job_id in self._jobs.unfinished}
        self._samples.append(Sample.of(ledger, available_bytes, now))
        while now - self._samples[0].at > REMEMBERED_S:
            self._samples.popleft()
        danger = assess(self._samples, ledger, self._dealt_with)
        if danger.alarm:
            self._danger, self._calm_at = danger, now + _CALM_AFTER_S
            self._act(danger)
        elif now > self._calm_at:
            self._reached = Alarm.CALM

    def alarm(self) -> MemoryFalling | None:
        is_raised = self._reached and self.mode == "on"
        return (
            MemoryFalling(self._danger.available_bytes, round(self._danger.falling_bytes_per_s)) if is_raised else None
        )

    def _act(self, danger: Danger) -> None:
        is_real, earlier = self.mode == "on", self._reached
        self._reached = max(earlier, danger.alarm)
        done: list[tuple[replies.GuardStep, str]] = []
        if earlier < Alarm.HOLD:
            done.append(("hold", "stopped admitting work"))
        if earlier < Alarm.EVICT <= danger.alarm:
            if is_real:
                self._remedies.evict()
            done.append(("evict", "stopped reading ahead, and evicted cached model files"))
        if earlier < Alarm.RELEASE <= danger.alarm:
            done += [("release", f"released {name}") for name in self._remedies.release_idle(is_real)]
        self._unrecorded += [(step, what, None, danger) for step, what in done]
        if danger.victim and self._clock.monotonic() >= self._next_victim_at:
            self._stop(danger.victim, danger, is_real=is_real)
        self._record_all()  # last, since a write can wait for the disk

    def _stop(self, victim: Account, danger: Danger, *, is_real: bool) -> None:
        job = self._jobs.unfinished.get(victim.leases[0].job_id or "")
        if job is None:
            return
        self._dealt_with.add(job.id)
        used, claimed = format_size(victim.used[HOST]), format_size(victim.granted[HOST])
        why = f"it used {used} on a claim of {claimed}"
        if excess_bytes(victim) <= 0:
            why += ", and something outside hostd's jobs was taking the rest"

        def report(trouble: str | None) -> None:
            self._next_victim_at = self._clock.monotonic() + _VICTIM_PATIENCE_S
            named = f"job {job.id} ({job.name})"
            what = f"could not stop {named}, since {trouble}: {why}" if trouble else f"stopped {named}: {why}"
            self._unrecorded.append(("stop", what, job.id, danger))
            self._record_all()

        if is_real:
            self._next_victim_at = self._clock.monotonic() + _KILL_PATIENCE_S
            self._remedies.kill(job.id, f"{why}, while {_situation(danger)}", report)
        else:
            report(None)

    def _record_all(self) -> None:
        while self._unrecorded:
            self._record(*self._unrecorded.pop(0))

    def _record(self, step: replies.GuardStep, what: str, job_id: str | None, danger: Danger) -> None:
        action = replies.GuardAction(
            at=self._clock.time(),
            step=step,
            dry_run=self.mode != "on",
            message=f"the guard {'' if self.mode == 'on' else 'would have '}{what}; {_situation(danger)}",
            job_id=job_id,
            available_bytes=danger.available_bytes,
            falling_bytes_per_s=danger.falling_bytes_per_s,
        )
        self.actions = [*self.actions, action][-_ACTIONS_KEPT:]
        _log.warning("%s", action["message"])
        self._events.guard.publish(action)
        self._store.save_note(_NOTE, self.actions, survives_power_cut=step == "stop")


def _situation(danger: Danger) -> str:
    falling = f" and falling by {format_size(round(danger.falling_bytes_per_s))} a second" * bool(
        danger.falling_bytes_per_s
    )
    return f"available memory was {format_size(danger.available_bytes)}{falling}"
