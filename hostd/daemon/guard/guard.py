"""The half of the guard on the daemon's loop: briefing the lookout, taking the slower steps, and keeping the record."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, cast

from hostd import replies
from hostd.config import GuardMode
from hostd.core.claims import HOST
from hostd.core.clock import Clock
from hostd.core.danger import Danger, Key
from hostd.core.ledger import Ledger
from hostd.core.units import format_size
from hostd.daemon.events import Events
from hostd.daemon.faults import Faults, cause_of
from hostd.daemon.guard.lookout import Lookout
from hostd.daemon.guard.messages import Briefing, Held, MustEvict, MustRelease, Report, Stoppable, Stopped, Stopping
from hostd.daemon.monitor.glance import Glance
from hostd.planner.admit.cover import cheapest_cover
from hostd.store.database import Store

_log = logging.getLogger(__name__)

_ACTIONS_KEPT = 100
_NOTE = "guard"


class Remedies(NamedTuple):
    evict: Callable[[], object]
    idle_services: Callable[[], Mapping[str, int]]  # those that may be lent now, and the bytes that each would free
    release: Callable[[str], None]
    job_killers: Callable[[], Mapping[str, tuple[str, Callable[[], Awaitable[None]]]]]  # by id, with the job's name
    note_killed_job: Callable[[str, str, int], None]  # as `Supervisor.note_killed`
    service_killers: Callable[[], Mapping[str, Callable[[], Awaitable[None]]]]
    note_killed_service: Callable[[str, str, int, bool], None]  # as `ServiceRegistry.note_runaway`


@dataclass
class Guard:
    """The one part that acts without the planner. It reports afterwards, and its alarm goes into the snapshot."""

    mode: GuardMode
    _lookout: Lookout
    _store: Store
    _events: Events
    _remedies: Remedies
    _ledger: Callable[[], Ledger]
    _glance_at: Callable[[Ledger, set[str]], Glance]  # as `Monitor.glance_at`
    _faults: Faults
    _clock: Clock
    _released: set[str] = field(default_factory=set)  # in this episode, or in a dry run would have been

    def __post_init__(self) -> None:
        self.actions = cast(list[replies.GuardAction], self._store.note(_NOTE, list[dict[str, Any]]) or [])

    def brief(self) -> None:
        """Call this after each round."""
        if self.mode == "off":
            self._lookout.brief(None)
            return
        ledger, jobs, services = self._ledger(), self._remedies.job_killers(), self._remedies.service_killers()
        targets = {Key("job", key): Stoppable(f"job {key} ({name})", kill) for key, (name, kill) in jobs.items()}
        targets |= {Key("service", name): Stoppable(name, kill) for name, kill in services.items()}
        glance = self._glance_at(ledger, set(services))
        self._lookout.brief(Briefing(ledger, targets, glance, is_dry_run=self.mode == "dry_run"))

    def listen(self) -> Callable[[], None]:
        """Take the lookout's reports, those from during a reload first, until the returned function is called."""
        self._lookout.tell = partial(asyncio.get_running_loop().call_soon_threadsafe, self._take_reports)
        self._take_reports()
        return partial(setattr, self._lookout, "tell", lambda: None)

    def _take_reports(self) -> None:
        while self._lookout.reports:
            report = self._lookout.reports.popleft()
            if isinstance(report, Exception):
                self._faults.note("the guard's reading", report)
                continue
            with self._faults.contain("a step of the guard"):
                self._take(report)

    def _take(self, report: Report) -> None:
        danger, is_real = report.danger, self.mode == "on"
        match report:
            case Held():
                self._released.clear()
                self._record("hold", "stopped admitting work", danger)
            case MustEvict():
                if is_real:
                    self._remedies.evict()
                self._record("evict", "stopped reading ahead, and evicted cached model files", danger)
            case MustRelease():
                for name in self._to_release(danger):
                    self._released.add(name)
                    if is_real:
                        self._remedies.release(name)
                    self._record("release", f"released {name}", danger)
            case Stopping():
                self._note_kill(danger)
            case Stopped(_, label, error):
                what = f"could not stop {label}, since {cause_of(error)}" if error else f"stopped {label}"
                self._record("stop", f"{what}: {_why(danger)}", danger)

    def _to_release(self, danger: Danger) -> list[str]:
        """Return the fewest services that would end the alarm. If none would, they go only where no stop would."""
        idle = [each for each in self._remedies.idle_services().items() if each[0] not in self._released]
        offers = [(Counter({HOST: size_bytes}), 1.0) for _, size_bytes in idle]
        enough = cheapest_cover(Counter({HOST: max(1, danger.short_bytes)}), offers)
        if enough is not None:
            return [idle[position][0] for position in enough]
        return [] if danger.is_culprit else [name for name, _ in idle]

    def _note_kill(self, danger: Danger) -> None:
        assert danger.suspect
        key, used_bytes, because = danger.suspect.key, danger.suspect.used_bytes, _why(danger)
        because += f", while {_situation(danger)}"
        if danger.suspect.is_job:
            self._remedies.note_killed_job(key.id, because, used_bytes)
        else:
            self._remedies.note_killed_service(key.id, because, used_bytes, danger.has_overshot)

    def _record(self, step: replies.GuardStep, what: str, danger: Danger) -> None:
        victim = danger.suspect if step == "stop" else None
        action = replies.GuardAction(
            at=self._clock.time(),
            step=step,
            dry_run=self.mode != "on",
            message=f"the guard {'' if self.mode == 'on' else 'would have '}{what}; {_situation(danger)}",
            job_id=victim.key.id if victim and victim.is_job else None,
            available_bytes=danger.available_bytes,
            falling_bytes_per_s=danger.falling_bytes_per_s,
        )
        self.actions = [*self.actions, action][-_ACTIONS_KEPT:]
        _log.warning("%s", action["message"])
        self._events.guard.publish(action)
        self._store.save_note(_NOTE, self.actions, survives_power_cut=step == "stop")


def _why(danger: Danger) -> str:
    victim = danger.suspect
    assert victim
    used, size = format_size(victim.used_bytes), format_size(victim.size_bytes)
    if victim.is_job:
        why = f"it used {used} on a claim of {size}"
    elif victim.is_starting:
        why = f"its start had taken {used}, for a size of {size}"
    else:
        why = f"it had grown to {used} while serving"
    return why if danger.has_overshot else f"{why}, and something outside hostd's jobs was taking the rest"


def _situation(danger: Danger) -> str:
    falling = f" and falling by {format_size(round(danger.falling_bytes_per_s))} a second"
    return f"available memory was {format_size(danger.available_bytes)}{falling * bool(danger.falling_bytes_per_s)}"
