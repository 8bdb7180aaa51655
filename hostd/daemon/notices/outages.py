"""When the owner should hear that a service is down, and that it is back.

An outage is told when it begins, once more if the service then cannot be brought back, and when it ends.
"""

from collections.abc import Iterable
from enum import StrEnum

from hostd.core.clock import Clock
from hostd.core.reasons import MemoryHeld
from hostd.core.services import Goal, Phase
from hostd.daemon.notices.messages import Subject, Tell
from hostd.servers.service import Crash, Service
from hostd.store.database import Store

_NOTE = "services as told"
_PATIENCE_S = 30.0  # a missed poll is not worth a notice, and nor is a restart by systemd or Docker


class _Belief(StrEnum):
    """What the owner has reason to think of a service. They expect nothing of one that has never been up."""

    UP = "up"
    DOWN = "down"
    STRANDED = "stranded"  # down, and it cannot be brought back


class Outages:
    """The beliefs are stored, so a restart repeats no notice, and a service that a reboot left down is missed."""

    def __init__(self, tell: Tell, store: Store, clock: Clock) -> None:
        self._tell = tell
        self._store = store
        self._clock = clock
        self._beliefs = store.note(_NOTE, dict[str, _Belief]) or {}
        self._away_since: dict[str, float] = {}
        self._crashes: dict[str, Crash | None] = {}  # as of the last round

    def review(self, services: Iterable[Service]) -> None:
        """Call after each round."""
        beliefs = {each.name: belief for each in services if (belief := self._review(each))}
        if beliefs != self._beliefs:
            self._beliefs = beliefs
            self._store.save_note(_NOTE, beliefs, survives_power_cut=False)

    def _review(self, service: Service) -> _Belief | None:
        """Tell what is new, and return what the owner believes after that."""
        belief, state = self._beliefs.get(service.name), service.state(self._clock.monotonic())
        is_missing = state == "down" and service.phase is Phase.WATCHED and not service.is_on_demand
        has_lasted = self._away_s(service.name, is_missing or bool(_obstacle(service))) >= _PATIENCE_S
        crash = None if service.crash == self._crashes.get(service.name) else service.crash
        self._crashes[service.name] = service.crash

        if state == "ready" and service.goal is not Goal.UP:
            if belief in (_Belief.DOWN, _Belief.STRANDED):
                self._tell(Subject.RECOVERY, f"{service.name} is up again")
            return _Belief.UP
        if service.goal is Goal.STOPPED and service.failed_at is None:
            return None  # its owner stopped it
        if belief is not _Belief.STRANDED and (failure := _failure(service, has_lasted)):
            self._tell(Subject.SERVICE, failure)
            return _Belief.STRANDED
        is_missed = is_missing and has_lasted and belief is _Belief.UP
        if belief in (None, _Belief.UP) and (crash or is_missed or state == "stuck"):
            how = "is down, and hostd did not stop it" if is_missed else "is running, but does not answer"
            self._tell(Subject.SERVICE, f"{service.name} crashed: {crash.how}" if crash else f"{service.name} {how}")
            return _Belief.DOWN
        return belief

    def _away_s(self, name: str, is_away: bool) -> float:
        now = self._clock.monotonic()
        if not is_away:
            self._away_since[name] = now
        return now - self._away_since.setdefault(name, now)


def _failure(service: Service, has_waited_long: bool) -> str | None:
    if service.failed_at is not None and service.detail:
        return f"{service.name}: {service.detail}"
    obstacle = _obstacle(service) if has_waited_long else None
    return obstacle and f"{service.name} cannot be brought up: {obstacle}"


def _obstacle(service: Service) -> str | None:
    """Return what holds up its return, unless that will pass by itself, as a running job will."""
    if service.phase not in (Phase.RETURNING, Phase.QUEUED):
        return None
    return f"it {service.reason}" if isinstance(service.reason, MemoryHeld) else service.detail
