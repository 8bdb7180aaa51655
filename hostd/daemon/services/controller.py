"""One task for each configured service. It takes its phase's step, until that or a command gives an event."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import Any

from hostd.core.services import GOALS, HALTS, TRANSITIONS, Event, Goal, Phase
from hostd.core.swaps import Cause, Departure, Release
from hostd.daemon.services.means import Means
from hostd.daemon.services.steps import Steps
from hostd.daemon.services.table import load_key, start_key
from hostd.errors import ConflictError
from hostd.planner.admit.plan import Plan
from hostd.planner.waiter import Load
from hostd.replies import ServiceAction
from hostd.servers.killing import Target
from hostd.servers.record import StartRecord
from hostd.servers.server import ServiceError
from hostd.servers.service import Service
from hostd.servers.sizes import learned, learned_while_starting

_log = logging.getLogger(__name__)

_CALLERS_RETRY_S = 30  # a caller's arrival ends the wait that follows a failure, once that is this old
_GUARDS_WORD_S = 10.0  # how long a start that the guard has killed waits to hear why

_ATTEMPTED = {Goal.UP: "bring it up", Goal.LENT: "lend it", Goal.ASLEEP: "put it to sleep", Goal.STOPPED: "stop it"}
_EVENTS = {Release.STOP: Event.YIELD, Release.LEND: Event.LEND, Release.DROP_MODEL: Event.DROP_MODEL}


class ServiceController:
    """Whoever wants something of a service tells its controller. Nothing else moves it to another phase."""

    def __init__(self, means: Means) -> None:
        config = means.service.config
        assert config
        self.name, self.config, self.model = means.name, config, means.model
        self._means = means
        self._table = means.table
        self._clock = means.clock
        self._steps = Steps(means)
        self._step: asyncio.Task[None] | None = None
        self._was_killed = threading.Event()  # the one thing here that the guard's thread touches
        self._callers = 0
        self._is_needed = False
        self._called_at = self._clock.monotonic()
        self._expected_at: float | None = None

    @property
    def service(self) -> Service:
        return self._table.get(self.name)

    @property
    def is_guarded(self) -> bool:
        """Whether the guard may kill it now."""
        service = self.service
        # A start may go on after hostd has given up on it, as when its launcher is slow to answer on a full box.
        has_gone_on = service.failed_at is not None and service.measured is not None and not service.health.observation
        is_starting = service.phase is Phase.STARTING or has_gone_on
        if self.config.guard:
            return is_starting or service.measured is not None
        return is_starting and self.config.is_managed  # else hostd could not bring it back

    async def run(self) -> None:
        self._drop_forbidden_goal()
        try:
            while True:
                self._step = asyncio.create_task(self._take_step(), name=f"step of {self.name}")
                await asyncio.wait([self._step])
                if not self._step.cancelled():
                    self._step.result()  # a bug must not pass unseen
        finally:
            if self._step:
                self._step.cancel()
                await asyncio.wait([self._step])  # or its clean-up would overlap the next config's steps

    def command(self, action: ServiceAction, *, force: bool = False) -> None:
        """Begin what the owner asks."""
        service = self.service
        state = service.state(self._clock.monotonic())
        if ("start" if action == "restart" else action) not in service.actions:
            fix = "set its 'lend'" if action in ("sleep", "wake") else "give it a container, unit or command"
            raise ConflictError(f"hostd may not {action} {self.name}; {fix} in the config")
        if action == "sleep" and state == "down" and self.config.on_demand:
            return
        if action == "sleep" and state not in ("ready", "asleep"):
            raise ConflictError(f"{self.name} is {state}, so it cannot be put to sleep")
        if action == "wake" and state == "down" and not self.config.is_managed:
            fix = "start it yourself, or give it a container, unit or command in the config"
            raise ConflictError(f"{self.name} is down; {fix}")
        if action == "stop" and service.phase in HALTS and state == "down":
            self._table.note(self.name, failed_at=None)  # it stays halted, since a reboot would undo a stop
            return
        self._forget_failure()
        self._table.note(self.name, crash=None)
        self._unpin_for(action)
        if action == "stop":
            self.send(Event.FORCE_STOP if force or service.phase in HALTS else Event.STOP)
        elif action == "sleep":
            self.send(Event.SLEEP_ON if service.record.rest else Event.SLEEP)
        elif action == "restart" and service.health.process and not service.awaits_its_owner:
            self.send(Event.RESTART)
        elif state != "ready" or service.goal:
            self.send(Event.START)

    def wake_now(self, keep_s: float) -> None:
        """Wake it, and let only its owner release it for that long."""
        self.command("wake")
        self._table.remember(self.name, pinned_until=self._clock.time() + keep_s)

    def send(self, event: Event, departure: Departure | None = None) -> None:
        """If the present phase heeds `event`, cut its step short."""
        goal = self.service.goal
        if self._cut_short(event):
            self._table.note(self.name, departure=departure)
            if self.service.goal is not goal:
                self._table.note(self.name, detail=None, failed_at=None)

    def target(self) -> Target:
        return self._means.operator.target()

    def killer(self) -> Callable[[], Awaitable[None]]:
        """Return what kills it as it is now, from any thread's event loop."""
        target, was_killed = self.target(), self._was_killed

        async def kill() -> None:
            was_killed.set()
            await target.kill()

        return kill

    def note_runaway(self, why: str, peak_bytes: int, has_passed_claim: bool) -> None:
        if has_passed_claim or not self.service.awaits_its_owner:
            self._cut_short(self._steps.recovering.note_runaway(why, peak_bytes, has_passed_claim))

    def review(self, is_fresh: bool) -> None:
        """Take in a round's reading. One that is not fresh is left over from an earlier round, so it gives no sizes."""
        if is_fresh:
            self._learn_sizes()
        service, now = self.service, self._clock.monotonic()
        if service.is_changing:
            return
        if self._steps.recovering.look_for_crash():
            self.send(Event.DIED)
        elif service.phase is Phase.HALTED and service.health.state(now) == "ready":
            self._forget_failure()
            self.send(Event.GAVE_UP)  # somebody has started it by hand, and it came up
        elif _has_stirred(service, now):
            self.send(Event.START)

    def carry_out(self, plan: Plan) -> None:
        if departure := plan.depart.get(self.name):
            self.send(_EVENTS[departure.release], departure)
            if self.service.departure and self.service.phase in (Phase.YIELDING, Phase.DROPPING_MODEL):
                self._table.note(self.name, departure=departure)  # its memory may now be for another
        else:
            self.send(Event.KEEP)
        if self.name in plan.lend:
            self.send(Event.LEND, Departure(Release.LEND, Cause.JOB))
        for event, names in ((Event.START, plan.restore), (Event.UNLOAD, plan.unload)):
            if self.name in names:
                self.send(event)
        self._expected_at = plan.expected_at.get(start_key(self.name)) or plan.expected_at.get(load_key(self.name))
        self._is_needed = self.name in plan.needed
        self._heed_callers()

    async def call(self, is_over: Callable[[Service], bool]) -> Service:
        """Have it brought up, and return it once `is_over`, which is asked after each reading and each change.

        Nothing is awaited after that says yes, so a caller can count its request before any release could begin.
        """
        self._forget_old_failure()
        if is_over(service := self.service):
            return service
        self._callers += 1
        try:
            while True:
                self._forget_old_failure()
                self._heed_callers()
                if is_over(service := self.service):
                    return service
                await self._table.changed()
        finally:
            self._callers -= 1
            self._called_at = self._clock.monotonic()
            self._heed_callers()

    def room_expected_in_s(self, seen: Service) -> float | None:
        """Return when the plan expects room for its start or load, if it can tell."""
        wait_s = (getattr(seen.reason, "start_at", None) or self._expected_at or 0) - self._clock.time()
        return wait_s if wait_s > 0 else None

    async def unless(self, is_over: Callable[[Service], bool], work: Coroutine[Any, Any, None]) -> Service | None:
        """Do `work`. If `is_over` first, cancel it, and return the service as it was then."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._table.tell_waiters())
        try:
            await self._means.until(lambda: task.done() or is_over(self.service))
            return task.result() if task.done() else self.service
        finally:
            if task.cancel():
                await asyncio.wait([task])

    @asynccontextmanager
    async def loading(self, load: Load) -> AsyncIterator[None]:
        """Wait for room for one more model, and keep it during the block."""
        try:
            await self._steps.starting.admit(load)
            began = self._clock.time()
            with self.service.activity.working(is_use=False):
                yield
                await self._means.operator.look()  # its list of models must be fresh for the next decision
                await self._means.queue.next_round()  # and so must the ledger, by which the next load is sized
            self._table.note(self.name, last_load=StartRecord(began, self._clock.time() - began))
        finally:
            if self.service.phase is not Phase.STARTING:  # then the room that is kept is the start's
                self._table.note(self.name, admitted=None)

    async def log(self, line_count: int) -> list[str]:
        try:
            return await self._means.operator.log(line_count)
        except ServiceError as error:
            raise ConflictError(f"cannot read the log of {self.name}: {error}") from None

    def note_loaded(self, key: str, size_bytes: int) -> None:
        self._table.remember(self.name, model_bytes=self.service.record.model_bytes | {key: size_bytes})

    def note_listed(self, models: Sequence[str]) -> None:
        if tuple(models) != self.service.record.listed:
            self._table.remember(self.name, listed=tuple(models))

    def note_gateway(self, url: str) -> None:
        self._table.note(self.name, gateway=url)

    def _learn_sizes(self) -> None:
        """A server that is put to sleep as soon as it is up is never settled, so it is measured while it drains."""
        service = self.service
        if service.phase is Phase.STARTING:
            self._table.learn(self.name, learned_while_starting(service))
        elif service.phase is Phase.DRAINING_TO_SLEEP or not service.is_changing:
            self._table.learn(self.name, learned(service, self._clock.time()))
            if self.service.record.sized != service.record.sized and not self.config.is_managed:
                self._forget_failure()  # whatever runs it has brought it back

    def _unpin_for(self, action: ServiceAction) -> None:
        if action in ("stop", "sleep") and self.service.record.pinned_until:
            self._table.remember(self.name, pinned_until=None)

    def _cut_short(self, event: Event) -> bool:
        is_heeded = self._table.advance(self.name, event)
        if is_heeded and self._step:
            self._step.cancel()
        return is_heeded

    def _heed_callers(self) -> None:
        service, now = self.service, self._clock.monotonic()
        if self._callers or self._is_needed:
            self._called_at, state = now, service.state(now)
            can_be_brought_up = service.goal or state == "asleep" or (state == "down" and self.config.is_managed)
            if can_be_brought_up and service.failed_at is None:
                self.send(Event.CALL)
            return
        # A caller that gave up on a lent service often tries again, so its memory is not lent anew at once.
        patience_s = self.config.lend.after_idle if self.config.lend and service.phase is Phase.RECALLED else 0
        if now - self._called_at >= patience_s:
            self.send(Event.HANG_UP)

    def _forget_old_failure(self) -> None:
        failed_at = None if self.service.phase in HALTS else self.service.failed_at
        if failed_at is not None and self._clock.monotonic() - failed_at >= _CALLERS_RETRY_S:
            self._forget_failure()

    def _forget_failure(self) -> None:
        self._steps.starting.forget_failures()
        if self.service.failed_at is not None:
            self._table.note(self.name, failed_at=None, detail=None)

    def _drop_forbidden_goal(self) -> None:
        """The config may have changed since the goal was set."""
        if self.service.goal in (Goal.LENT, Goal.ASLEEP) and self.config.loan_terms is None:
            self.send(Event.START)
        elif self.service.goal is Goal.STOPPED and not self.config.is_managed:
            self.send(Event.GAVE_UP)

    async def _take_step(self) -> None:
        phase = self.service.phase
        self._was_killed.clear()
        try:
            event = await self._steps.take(phase)
        except ServiceError as error:
            if self._was_killed.is_set():
                await asyncio.sleep(_GUARDS_WORD_S)  # `note_runaway` cuts this short, so that callers hear the cause
            event = self._after_failure(GOALS[phase], error)
        if self.service.phase is phase:
            self._table.advance(self.name, event)

    def _after_failure(self, goal: Goal, error: ServiceError) -> Event:
        """Whatever went wrong, a service that hostd released must come back."""
        detail, service = f"could not {_ATTEMPTED[goal]}: {error}", self.service
        _log.warning("%s: %s", self.name, detail)
        self._table.note(self.name, detail=detail, failed_at=self._clock.monotonic())
        if goal is Goal.LENT:
            self._table.note(self.name, loan_failure=detail)
        is_away = goal is Goal.UP or service.record.rest is not None
        is_retried = is_away and service.is_owed_a_start and Event.FAILED in TRANSITIONS[service.phase]
        return Event.FAILED if is_retried else Event.GAVE_UP


def _has_stirred(service: Service, now: float) -> bool:
    """Whether somebody has started, woken or asked for a released service without going through hostd."""
    rest, seen = service.record.rest, service.observation
    if rest is None:
        return False
    if rest.by == "stop":
        return service.health.state(now) != "down"
    was_woken = rest.shows_as_asleep and service.health.observation is not None and not seen.is_asleep
    return bool(was_woken or seen.models or seen.requests_running or seen.requests_waiting)
