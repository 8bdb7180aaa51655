"""The steps by which a service comes up: finding its size, waiting for room, starting, and trying again."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace

from hostd.core.services import Event
from hostd.daemon.services.means import Means
from hostd.daemon.services.start_sizes import share_for, sized_start, waiter_for, with_command, with_share
from hostd.errors import NeverFitsError
from hostd.planner.waiter import Load, Start
from hostd.servers.record import StartRecord
from hostd.servers.server import DisturbedError, ServiceError

_log = logging.getLogger(__name__)

_FIRST_RETRY_S, _RETRY_GROWTH, _LONGEST_RETRY_S = 2.0, 4, 3600.0  # after a failed start
_STALL_GAP_S, _LONGEST_STALL_GAP_S = 1.0, 30.0
_RETRIES_WHEN_DISTURBED = 3


class Starting:
    def __init__(self, means: Means) -> None:
        self._means = means
        self._operator = means.operator
        self.forget_failures()

    def forget_failures(self) -> None:
        self._retry_s, self._stall_gap_s = _FIRST_RETRY_S, 0.0

    def count_failures(self, count: int) -> None:
        """Back off as after that many failed starts in a row."""
        self.forget_failures()
        for _ in range(count - 1):
            self._retry_s = min(_RETRY_GROWTH * self._retry_s, _LONGEST_RETRY_S)

    async def admit(self, growth: Start | Load) -> None:
        """Wait in the queue. The room is then kept until `admitted` is cleared."""
        means = self._means
        waiter = waiter_for(growth, means.clock.time())
        try:
            await means.queue.turn(waiter, lambda grant: means.note(admitted=grant.amounts))
        except NeverFitsError as error:
            raise ServiceError(f"it {error}") from None

    async def await_turn(self) -> Event:
        if obstacle := await self._obstacle():
            self._means.note(detail=obstacle)
            await asyncio.sleep(self._stall_gap_s)
            return Event.STALLED
        if self._means.service.failed_at is None:
            self._means.note(detail=None)
        await self.admit(await self._sized())
        return Event.ADMITTED

    async def start(self) -> Event:
        means, model = self._means, self._means.model
        means.note(detail=None)
        is_wake = means.service.health.observation is not None
        try:
            start, remark = await self._restore()
        except ServiceError:
            await self._end_failed_start()
            raise
        record, config = means.service.record, means.service.config
        means.remember(
            should_be_up=bool(config and config.command),
            overshoot_bytes=record.overshoot_bytes if is_wake else 0,  # its whole peak has now been measured
        )
        means.service.activity.restart_idle_time()
        means.remember(last_start=replace(start, load=model.load, evicted_bytes=model.evicted_bytes))
        means.note(detail=remark, failed_at=None)
        self.forget_failures()
        _log.info("%s is up after %.1f s", means.name, start.ready_s)
        if remark:
            _log.warning("%s: %s", means.name, remark)
        return Event.DONE

    async def back_off(self) -> Event:
        """It ends at once if somebody starts the service by hand."""
        wait_s, self._retry_s = self._retry_s, min(_RETRY_GROWTH * self._retry_s, _LONGEST_RETRY_S)
        means, failed = self._means, self._means.service.health.process
        await means.until(lambda: means.service.health.observation and means.service.health.process != failed, wait_s)
        return Event.DONE

    async def _restore(self) -> tuple[StartRecord, str | None]:
        """A start that a neighbour disturbed keeps its room and its callers, and goes again at once."""
        means, retries_left = self._means, _RETRIES_WHEN_DISTURBED
        while True:
            try:
                async with means.model.loading(means.ledger().kind):
                    share = share_for(means.service, means.model.estimate_bytes, means.ledger())
                    return await self._operator.restore(means.service.record.rest, share)
            except DisturbedError as error:
                if not retries_left:
                    raise
                retries_left -= 1
                _log.warning("%s is started again, since %s", means.name, error)
                await self._operator.clear_away()

    async def _end_failed_start(self) -> None:
        """One that hangs would keep its memory, and the next try would only wait on the same process."""
        service = self._means.service
        with suppress(ServiceError):
            if service.is_on_demand:
                await self._operator.release("stop")
            elif await self._operator.is_down():
                await self._operator.clear_away()
            elif service.is_owed_a_start:
                await self._operator.kill()
                await self._operator.clear_away()

    async def _obstacle(self) -> str | None:
        """Return what it must wait for before it can ask for memory."""
        if await self._operator.is_down():
            if "start" not in self._means.service.actions:
                self._stall_gap_s = _STALL_GAP_S
                return "it is down, and the config gives no way to start it"
            command = await self._operator.check_start()
            self._means.note(command=command)
            self._means.table.learn(self._means.name, with_command(self._means.service, command))
        try:
            await self._means.model.check()
        except ServiceError as error:
            self._stall_gap_s = min(self._stall_gap_s + _STALL_GAP_S, _LONGEST_STALL_GAP_S)
            return f"waiting for its model: {error}"
        return None

    async def _sized(self) -> Start:
        means, estimate = self._means, self._means.model.estimate_bytes
        is_down, ledger = await self._operator.is_down(), means.ledger()
        means.table.learn(means.name, with_share(means.service, estimate, ledger))
        return sized_start(means.service, estimate, ledger, is_down=is_down)
