"""What hostd does to a service in each phase. A step ends with an event, and may be cancelled or repeated."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from hostd.core.claims import HIGHEST_PRIORITY, Amounts, Claim, Grant, Rank
from hostd.core.clock import Clock
from hostd.core.leases import ProcessId
from hostd.core.ledger import Ledger
from hostd.core.services import IN_QUEUE, Event, Goal, Phase
from hostd.daemon.admission.queue import Queue
from hostd.daemon.services.model import ServiceModel
from hostd.daemon.services.table import ServiceTable, load_key, start_key
from hostd.errors import NeverFitsError
from hostd.machine.processes import Process
from hostd.planner.admit.releases import NOTABLE_FRACTION
from hostd.planner.clock import DAY_S
from hostd.planner.waiter import Load, Start, Waiter
from hostd.servers.operator import Operator
from hostd.servers.record import Method, Rest
from hostd.servers.server import ServiceError, poll_until
from hostd.servers.service import Service
from hostd.servers.sizes import awake_size, with_model

_log = logging.getLogger(__name__)

_LOOK_GAP_S = 0.1
_UNLOAD_PATIENCE_S = 10.0
_FIRST_RETRY_S, _RETRY_GROWTH, _LONGEST_RETRY_S = 2.0, 4, 3600.0  # after a failed start
_STALL_GAP_S, _LONGEST_STALL_GAP_S = 1.0, 30.0


@dataclass
class Steps:
    name: str
    _table: ServiceTable
    _operator: Operator
    _model: ServiceModel
    _queue: Queue
    _ledger: Callable[[], Ledger]
    _clock: Clock
    _retry_s: float = _FIRST_RETRY_S
    _stall_gap_s: float = 0

    @property
    def _service(self) -> Service:
        return self._table.get(self.name)

    def take(self, phase: Phase) -> Awaitable[Event]:
        """Raises ServiceError if the step fails. A phase that has no step lasts until an event from outside."""
        steps: dict[Phase, Callable[[], Awaitable[Event]]] = {
            Phase.UNLOADING: self._unload,
            Phase.CHECKING_LOAN: self._check_loan,
            Phase.DRAINING_TO_SLEEP: self._drain_to_sleep,
            Phase.DRAINING_TO_STOP: self._drain_to_stop,
            **dict.fromkeys((Phase.LENDING, Phase.FALLING_ASLEEP, Phase.STOPPING), self._release),
            Phase.UNDOING: self._finish_release,
            **dict.fromkeys(IN_QUEUE, self._await_turn),
            Phase.STARTING: self._start,
            Phase.BACKING_OFF: self._back_off,
        }
        return steps.get(phase, asyncio.Future)()

    def forget_failures(self) -> None:
        self._retry_s, self._stall_gap_s = _FIRST_RETRY_S, 0

    async def admit(self, growth: Start | Load, wait_s: float | None = None) -> None:
        """Wait in the queue. The room is then kept until `admitted` is cleared."""

        def keep_room(grant: Grant) -> None:
            self._table.note(self.name, admitted=grant.amounts)

        key, rank = (
            (start_key if isinstance(growth, Start) else load_key)(self.name),
            Rank(HIGHEST_PRIORITY, self._clock.time()),
        )
        try:
            await self._queue.turn(
                Waiter(key, self.name, Claim(), rank, obeys_pause=False, growth=growth), keep_room, wait_s
            )
        except NeverFitsError as error:
            raise ServiceError(f"it {error}") from None

    async def _unload(self) -> Event:
        self._table.note(self.name, kept_models=frozenset())
        most_left_bytes = self._service.loaded.total() * NOTABLE_FRACTION
        with suppress(TimeoutError):
            async with asyncio.timeout(_UNLOAD_PATIENCE_S):
                try:
                    await self._operator.release("sleep")
                except ServiceError as error:  # the wait below is then the gap before the next try
                    _log.warning("%s: could not unload its models: %s", self.name, error)
                while self._service.loaded.total() > most_left_bytes:
                    await self._table.changed()
        self._table.remember(self.name, has_leftovers=False)
        return Event.DONE

    async def _check_loan(self) -> Event:
        """A loan does not wait for a request or another service's start. It is called off."""
        if await self._is_in_use():
            return Event.CALLED_OFF
        rest = await self._prepare_rest()
        if await self._is_in_use() or self._is_another_starting():
            return Event.CALLED_OFF
        swaps = [at for at in self._service.record.swaps if at > rest.since - DAY_S]
        self._table.remember(self.name, rest=rest, swaps=[*swaps, rest.since])
        return Event.DONE

    async def _drain_to_sleep(self) -> Event:
        rest = await self._prepare_rest()
        while await self._is_in_use() or self._is_another_starting():
            await asyncio.sleep(_LOOK_GAP_S)
        self._table.remember(self.name, rest=rest)
        return Event.DONE

    async def _drain_to_stop(self) -> Event:
        async def is_safe() -> bool:
            with suppress(ServiceError):  # one that does not answer has no request worth waiting for
                if await self._operator.is_busy():
                    self._table.note(self.name, detail="waiting for its running requests to end")
                    return False
            return not self._is_another_starting()

        if not await self._operator.is_down():
            await self._operator.check_stop()
            await poll_until(is_safe)
        self._table.note(self.name, detail=None)
        return Event.DONE

    async def _release(self) -> Event:
        goal, by = self._service.goal, self._method()
        rest = replace(
            self._service.record.rest or Rest(by, self._clock.time()), by=by, is_owed=goal is not Goal.STOPPED
        )
        self._table.remember(self.name, rest=rest)
        await self._operator.release(by)
        self._table.remember(self.name, rest=replace(rest, shows_as_asleep=self._service.observation.is_asleep))
        self._table.note(self.name, loan_failure=None)
        _log.info("%s was released by %s, and is %s", self.name, by, goal)
        return Event.DONE

    async def _finish_release(self) -> Event:
        if rest := self._service.record.rest:
            with suppress(ServiceError):
                await self._operator.release(rest.by)
        return Event.DONE

    async def _await_turn(self) -> Event:
        if obstacle := await self._obstacle():
            self._table.note(self.name, detail=obstacle)
            await asyncio.sleep(self._stall_gap_s)
            return Event.STALLED
        if self._service.failed_at is None:
            self._table.note(self.name, detail=None)
        await self.admit(Start(self.name, await self._size()))
        return Event.ADMITTED

    async def _start(self) -> Event:
        self._table.note(self.name, detail=None)
        async with self._model.loading(self._ledger().kind):
            start, remark = await self._operator.restore(self._service.record.rest)
        start = replace(start, load=self._model.load, evicted_bytes=self._model.evicted_bytes)
        self._service.activity.restart_idle_time()
        self._table.remember(self.name, last_start=start)
        self._table.note(self.name, detail=remark, failed_at=None)
        self.forget_failures()
        _log.info("%s is up after %.1f s", self.name, start.ready_s)
        if remark:
            _log.warning("%s: %s", self.name, remark)
        return Event.DONE

    async def _back_off(self) -> Event:
        """It ends at once if somebody starts the service by hand."""
        wait_s, self._retry_s = self._retry_s, min(_RETRY_GROWTH * self._retry_s, _LONGEST_RETRY_S)
        failed = self._service.health.process
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                while not (self._service.health.observation and self._service.health.process != failed):
                    await self._table.changed()
        return Event.DONE

    def _method(self) -> Method:
        config = self._service.config
        return config.lend.by if config and config.lend and self._service.goal is not Goal.STOPPED else "stop"

    async def _prepare_rest(self) -> Rest:
        rest = await self._operator.prepare_rest(self._method())
        await self._model.check()
        return rest

    async def _is_in_use(self) -> bool:
        is_busy = await self._operator.is_busy()
        if is_busy:
            self._service.activity.note_use()
        return is_busy

    def _is_another_starting(self) -> bool:
        """Memory that is freed while vLLM profiles can abort its start. The guard cannot wait for that."""
        others = (each for each in self._ledger().services if each.name != self.name)
        return not self._service.is_urgent and any(each.is_starting for each in others)

    async def _obstacle(self) -> str | None:
        """Return what it must wait for before it can ask for memory."""
        if await self._operator.is_down():
            if "start" not in self._service.actions:
                self._stall_gap_s = _STALL_GAP_S
                return "it is down, and the config gives no way to start it"
            self._read_launch(await self._operator.check_start())
        try:
            await self._model.check()
        except ServiceError as error:
            self._stall_gap_s = min(self._stall_gap_s + _STALL_GAP_S, _LONGEST_STALL_GAP_S)
            return f"waiting for its model: {error}"
        return None

    def _read_launch(self, command: tuple[str, ...]) -> None:
        """Its command line may give its share and its model, before it has ever been seen."""
        self._table.note(self.name, command=command)
        launch, record = self._service.adapter.recognise(Process(ProcessId("", 0, 0), 0, command)), self._service.record
        if launch and (launch.share or launch.model):
            self._table.learn(self.name, replace(with_model(record, launch.model), share=launch.share or record.share))

    async def _size(self) -> Amounts:
        ledger, service = self._ledger(), self._service
        size = awake_size(service, service.record.rest, ledger.pools)
        if size is None and (model_bytes := self._model.estimate_bytes(ledger.kind)):
            return Counter({service.homes(ledger.pools)[0].name: model_bytes})
        if size is None and await self._operator.is_down():
            raise ServiceError("hostd cannot tell how much memory it takes; set memory or model for it in the config")
        return size or Counter()
