"""One task for each configured service, which takes it to its goal.

Whoever wants something of a service only sets the goal. The goal and each release are saved before they are acted on,
and every step may be repeated, so a new daemon carries on from wherever the last one died.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from hostd.core.claims import Amounts
from hostd.core.ledger import Ledger
from hostd.daemon.services.admission import StartDesk
from hostd.daemon.services.model import ServiceModel
from hostd.planner.clock import DAY_S
from hostd.servers.operator import Operator
from hostd.servers.record import Goal, Method, Rest
from hostd.servers.server import ServiceError, poll_until
from hostd.servers.service import Service
from hostd.servers.sizes import awake_size

_log = logging.getLogger(__name__)

_DRAIN_LOOK_S = 0.1
_FIRST_RETRY_S = 2.0
_LONGEST_RETRY_S = 3600.0
_ATTEMPTED = {Goal.UP: "bring it up", Goal.LENT: "lend it", Goal.ASLEEP: "put it to sleep", Goal.STOPPED: "stop it"}

_Result = TypeVar("_Result")


class _GoalChangedError(Exception):
    pass


class Keeper:
    def __init__(
        self,
        service: Service,
        operator: Operator,
        model: ServiceModel,
        starts: StartDesk,
        ledger: Callable[[], Ledger],
        save: Callable[[], None],
    ) -> None:
        assert service.config
        self.service = service
        self.config = service.config
        self.record = service.record
        self.operator = operator
        self.model = model
        self._starts = starts
        self._ledger = ledger
        self._save = save
        self._goal_changed = asyncio.Event()
        self._is_urgent = False
        self._retry_s = _FIRST_RETRY_S

    def want(self, goal: Goal | None, *, is_urgent: bool = False) -> None:
        if goal is not self.record.goal:
            if self.record.rest and self.record.goal is Goal.UP:
                self.record.rest.is_released = False  # it may be half way back
            self._is_urgent = is_urgent
            self.record.goal, self.service.detail, self.service.failed_at = goal, None, None
            self._save()
            self._goal_changed.set()

    def want_back(self) -> None:
        """Call off a release that has not begun, or undo one that has."""
        is_untouched = self.record.goal in (Goal.LENT, Goal.ASLEEP) and self.record.rest is None
        self.want(None if is_untouched else Goal.UP)

    def note_leftovers(self, *, has_some: bool) -> None:
        if has_some != self.record.has_leftovers:
            self.record.has_leftovers = has_some
            self._save()

    def try_again(self, *, after_s: float = 0) -> None:
        """Forget a failure that is this old, and cut short the wait that follows it."""
        if self.service.failed_at and time.monotonic() - self.service.failed_at >= after_s:
            self.service.failed_at, self.service.detail, self._retry_s = None, None, _FIRST_RETRY_S
            self._goal_changed.set()

    async def run(self) -> None:
        while True:
            self._goal_changed.clear()
            if self.record.goal is None or self.record.is_settled:
                await self._goal_changed.wait()
            else:
                with suppress(_GoalChangedError):
                    await self._pursue(self.record.goal)

    async def _pursue(self, goal: Goal) -> None:
        try:
            await (self._unless_goal_changes(self._come_up()) if goal is Goal.UP else self._go_to_rest(goal))
        except ServiceError as error:
            await self._recover(goal, error)

    async def _go_to_rest(self, goal: Goal) -> None:
        by = self.config.lend.by if self.config.lend and goal is not Goal.STOPPED else "stop"
        rest = self.record.rest
        if rest is None or goal is Goal.STOPPED:
            rest = await self._unless_goal_changes(self._drain(goal, by))
        if rest is None:
            self.want(None)
            return
        if goal is Goal.LENT and self.record.rest is None:
            self.record.swaps = [*(at for at in self.record.swaps if at > rest.since - DAY_S), rest.since]
        self.record.rest = replace(rest, by=by, is_owed=goal is not Goal.STOPPED, is_released=False)
        self._save()
        await self._release(self.record.rest)
        _log.info("%s was released by %s, and is %s", self.service.name, by, goal)

    async def _drain(self, goal: Goal, by: Method) -> Rest | None:
        """Return once releasing would cut nothing off. A loan does not wait for that: it is called off."""
        if goal is Goal.STOPPED:
            await self._until_stopping_is_safe()
            return self.record.rest or Rest(by, time.time())
        if goal is Goal.LENT and await self._is_in_use():
            return None
        rest = await self.operator.prepare_rest(by)
        await self.model.check()
        while await self._is_in_use() or self._is_another_starting():
            if goal is Goal.LENT:
                return None
            await asyncio.sleep(_DRAIN_LOOK_S)
        return rest

    async def _until_stopping_is_safe(self) -> None:
        async def is_safe() -> bool:
            with suppress(ServiceError):  # one that does not answer has no request worth waiting for
                if await self.operator.is_busy():
                    self.service.detail = "waiting for its running requests to end"
                    return False
            return not self._is_another_starting()

        if not await self.operator.is_down():
            await self.operator.check_stop()
            await poll_until(is_safe)
        self.service.detail = None

    async def _is_in_use(self) -> bool:
        is_busy = await self.operator.is_busy()
        if is_busy:
            self.service.activity.note_use()
        return is_busy

    def _is_another_starting(self) -> bool:
        """Memory that is freed while vLLM profiles can abort its start."""
        others = (each for each in self._ledger().services if each.name != self.service.name)
        return not self._is_urgent and any(each.is_starting for each in others)

    async def _release(self, rest: Rest) -> None:
        try:
            await self.operator.release(rest.by)
        except ServiceError:
            rest.is_released = True  # as far as it ever will be
            raise
        rest.is_released, rest.shows_as_asleep = True, self.service.observation.is_asleep
        self._save()

    async def _come_up(self) -> None:
        rest = self.record.rest
        if rest and not rest.is_released:  # a stop that the last daemon began would undo the restore
            with suppress(ServiceError):
                await self._release(rest)
        if await self.operator.is_down():
            await self._until_it_can_start()
        await self.model.until_it_answers()
        if self.service.failed_at is None:
            self.service.detail = None
        size = await self._size(rest)
        async with self._starts.admitted(self.service, lambda: size), self.model.loading(self._ledger().kind):
            self.service.detail = None
            start = await self.operator.restore(rest)
        self.record.last_start = replace(start, load=self.model.load, evicted_bytes=self.model.evicted_bytes)
        self.service.activity.used_at = time.monotonic()
        self.record.goal = self.record.rest = self.service.failed_at = None
        self._retry_s = _FIRST_RETRY_S
        self._save()
        _log.info("%s is up after %.1f s", self.service.name, self.record.last_start.ready_s)
        if self.service.detail:
            _log.warning("%s: %s", self.service.name, self.service.detail)

    async def _until_it_can_start(self) -> None:
        if self.config.is_managed:
            await self.operator.check_start()
            return
        self.service.detail = "it is down, and the config gives no way to start it"
        while self.service.lifecycle.state(time.monotonic()) == "down":
            await asyncio.sleep(_FIRST_RETRY_S)

    async def _size(self, rest: Rest | None) -> Amounts:
        pools = self._ledger().pools
        size = awake_size(self.service, rest, pools)
        if size is None and (model_bytes := self.model.estimate_bytes(self._ledger().kind)):
            return Counter({self.service.homes(pools)[0].name: model_bytes})
        if size is None and await self.operator.is_down():
            raise ServiceError("hostd cannot tell how much memory it takes; set memory or model for it in the config")
        return size or Counter()

    async def _recover(self, goal: Goal, error: ServiceError) -> None:
        """Whatever went wrong, a service that hostd released must come back."""
        if self.record.goal is goal:
            if self.record.rest and not self.record.rest.is_owed:
                self.record.rest = None
            self.want(Goal.UP if self.record.rest else None)
        self.service.detail, self.service.failed_at = f"could not {_ATTEMPTED[goal]}: {error}", time.monotonic()
        _log.warning("%s: %s", self.service.name, self.service.detail)
        if goal is self.record.goal is Goal.UP:
            wait_s, self._retry_s = self._retry_s, min(4 * self._retry_s, _LONGEST_RETRY_S)
            await self._unless_goal_changes(self._until_worth_retrying(wait_s))

    async def _until_worth_retrying(self, longest_s: float) -> None:
        """That is at once if somebody starts it by hand."""
        lifecycle, failed = self.service.lifecycle, self.service.lifecycle.process
        with suppress(TimeoutError):
            async with asyncio.timeout(longest_s):
                while not (lifecycle.observation and lifecycle.process != failed):
                    await asyncio.sleep(_FIRST_RETRY_S / 2)

    async def _unless_goal_changes(self, step: Awaitable[_Result]) -> _Result:
        doing, changing = asyncio.ensure_future(step), asyncio.ensure_future(self._goal_changed.wait())
        try:
            await asyncio.wait([doing, changing], return_when=asyncio.FIRST_COMPLETED)
        finally:
            doing.cancel()
            changing.cancel()
            await asyncio.gather(doing, changing, return_exceptions=True)
        if self._goal_changed.is_set():
            raise _GoalChangedError
        return doing.result()
