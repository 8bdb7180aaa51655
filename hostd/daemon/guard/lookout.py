"""The half of the guard that must not wait: reading memory, judging it, and killing a runaway.

It touches no table, no disk and no log, since each of those can block. It outlives a reload, on its last briefing.
"""

import asyncio
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from hostd.core.claims import HOST
from hostd.core.clock import Clock
from hostd.core.danger import REMEMBERED_S, Alarm, Danger, Key, Sample, assess
from hostd.core.reasons import MemoryFalling
from hostd.core.units import GIB, MIB
from hostd.daemon.guard.messages import Briefing, Held, MustEvict, MustRelease, Report, Stoppable, Stopped, Stopping
from hostd.daemon.monitor.glance import Sight

_FASTEST_FALL_BYTES_PER_S = 16 * GIB  # training has taken 21 GiB in a second and a half
_LOOKS_PER_FALL = 4
_SHORTEST_GAP_S, _LONGEST_GAP_S = 0.05, 1.0
_NOTABLE_FALL_BYTES = 32 * MIB
_LOOK_AHEAD_S = 4.0
_GLANCE_PATIENCE_S = 0.1
_CALM_AFTER_S = 3.0
_REMEDY_PATIENCE_S = 2.0  # for memory to come back, before anything else that is not the cause is given up
_KILL_PATIENCE_S = 10.0  # for an engine to kill a container
_SERVICE_GONE_S = 12.0  # a killed one that is still a target by then has been restarted, with no reading in between
# After each system call a thread waits this long for a busy one to hand back the GIL. At Python's 5 ms, measuring a
# few processes would take half a second.
_SWITCH_INTERVAL_S = 0.0005


class Lookout:
    """The daemon's thread uses `brief`, `alarm`, `reports` and `tell`. All else belongs to the lookout's own."""

    def __init__(self, available_bytes: Callable[[], int], clock: Clock) -> None:
        self.alarm: MemoryFalling | None = None
        self.reports: deque[Report | Exception] = deque()
        self.tell: Callable[[], object] = lambda: None  # that there is a report
        self._available_bytes = available_bytes
        self._clock = clock
        self._briefing: Briefing | None = None
        self._wake: Callable[[], object] = lambda: None
        self._glance: asyncio.Future[Sight] | None = None
        self._kills: set[asyncio.Task[None]] = set()
        self._samples: deque[Sample] = deque()
        self._latest: Sample | None = None
        self._noted_bytes, self._noted_at = 0, 0.0
        self._reached = Alarm.CALM  # in this episode
        self._calm_at = self._next_victim_at = self._next_release_at = 0.0
        self._dealt_with: set[Key] = set()  # those that it has stopped, or in a dry run would have

    def start(self) -> None:
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        threading.Thread(target=asyncio.run, args=[self.run()], name="guard", daemon=True).start()

    def brief(self, briefing: Briefing | None) -> None:
        """None turns it off."""
        before, self._briefing = self._briefing, briefing
        if briefing and (before is None or (briefing.targets and not before.targets)):
            self._wake()

    async def run(self) -> None:
        loop, is_woken = asyncio.get_running_loop(), asyncio.Event()
        self._wake = lambda: loop.call_soon_threadsafe(is_woken.set)
        while True:
            began, gap_s = loop.time(), _LONGEST_GAP_S
            is_woken.clear()
            try:
                if self._briefing:
                    gap_s = await self._look(self._briefing)
                else:
                    self.alarm = None
            except Exception as error:
                self._report(error)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(began + gap_s):
                    await is_woken.wait()

    async def _look(self, briefing: Briefing) -> float:
        """Read the one cheap figure, and the holders too if it calls for that. Return when to look again."""
        host, now, available_bytes = briefing.ledger.pools[HOST], self._clock.monotonic(), self._available_bytes()
        fall_bytes, since_s = self._noted_bytes - available_bytes, max(now - self._noted_at, _SHORTEST_GAP_S)
        is_due = since_s >= _LONGEST_GAP_S
        is_falling = (
            fall_bytes > _NOTABLE_FALL_BYTES
            and available_bytes - fall_bytes / since_s * _LOOK_AHEAD_S < host.floor_bytes
        )
        if is_due or not 0 <= fall_bytes <= _NOTABLE_FALL_BYTES:
            self._noted_bytes, self._noted_at = available_bytes, now
        if is_falling or not self._samples or now - self._samples[-1].at >= _LONGEST_GAP_S:
            self._judge(briefing, await self._sight(briefing))
        if is_falling or self._reached:
            return _SHORTEST_GAP_S
        gap_s = (available_bytes - host.critical_bytes) / _FASTEST_FALL_BYTES_PER_S / _LOOKS_PER_FALL
        return min(max(gap_s, _SHORTEST_GAP_S), _LONGEST_GAP_S) if briefing.targets else _LONGEST_GAP_S

    async def _sight(self, briefing: Briefing) -> Sight | None:
        """/proc and the GPU's driver can hang just when memory runs out, so a glance is waited for only once."""
        if self._glance and not self._glance.done():
            return None
        self._glance = asyncio.ensure_future(briefing.glance())
        await asyncio.wait([self._glance], timeout=_GLANCE_PATIENCE_S)
        try:
            return self._glance.result() if self._glance.done() else None
        except Exception as error:  # the fall is then judged without it
            self._report(error)
            return None

    def _judge(self, briefing: Briefing, sight: Sight | None) -> None:
        host, now, available_bytes = briefing.ledger.pools[HOST], self._clock.monotonic(), self._available_bytes()
        is_any_starting = any(each.is_starting for each in briefing.ledger.services)
        if not (sight or is_any_starting or available_bytes < host.floor_bytes or self._reached):
            return  # unmeasured, a job that fills its claim would look like a runaway
        ledger = sight.ledger if sight else briefing.ledger
        sample = Sample.of(ledger, available_bytes, now)
        if self._latest and not (sight and sight.is_whole):
            sample = sample.filled_in_from(self._latest)
        self._samples.append(sample)
        self._latest = sample
        while now - self._samples[0].at > REMEMBERED_S:
            self._samples.popleft()
        self._dealt_with &= briefing.targets.keys()
        danger = assess(self._samples, host, briefing.targets.keys() - self._dealt_with)
        if danger.alarm:
            self._calm_at = now + _CALM_AFTER_S
            reason = MemoryFalling(danger.available_bytes, round(danger.falling_bytes_per_s))
            self.alarm = None if briefing.is_dry_run else reason
            self._act(danger, briefing, now)
        elif now > self._calm_at:
            self._reached, self.alarm = Alarm.CALM, None

    def _act(self, danger: Danger, briefing: Briefing, now: float) -> None:
        """Take the least step that is enough."""
        if not self._reached:
            self._reached = Alarm.HOLD
            self._report(Held(danger))
        if danger.suspect and danger.must_stop and (danger.is_culprit or now >= self._next_victim_at):
            self._stop(danger, briefing.targets[danger.suspect.key], is_dry_run=briefing.is_dry_run)
            if danger.is_culprit:
                return
        if self._reached < Alarm.EVICT <= danger.alarm:
            self._reached = Alarm.EVICT
            self._report(MustEvict(danger))
        if danger.alarm >= Alarm.RELEASE and now >= self._next_release_at:
            self._next_release_at = now + _REMEDY_PATIENCE_S
            self._report(MustRelease(danger))

    def _stop(self, danger: Danger, target: Stoppable, *, is_dry_run: bool) -> None:
        async def stop() -> None:
            error = None
            try:
                if not is_dry_run:
                    self._report(Stopping(danger))
                    await target.kill()
            except Exception as failure:
                error = failure
            self._next_victim_at = self._clock.monotonic() + _REMEDY_PATIENCE_S
            if danger.is_culprit and not error:
                self._samples.clear()  # that fall is over, though its memory may take seconds to come back
            self._report(Stopped(danger, target.label, error))
            if key.kind == "service" and not (error or is_dry_run):
                await asyncio.sleep(_SERVICE_GONE_S)
                self._dealt_with.discard(key)

        assert danger.suspect
        self._dealt_with.add(key := danger.suspect.key)
        self._next_victim_at = self._clock.monotonic() + _KILL_PATIENCE_S
        if danger.is_culprit:
            self._next_release_at = self._clock.monotonic() + _REMEDY_PATIENCE_S
        self._kills.add(kill := asyncio.create_task(stop()))
        kill.add_done_callback(self._kills.discard)

    def _report(self, report: Report | Exception) -> None:
        self.reports.append(report)
        self.tell()
