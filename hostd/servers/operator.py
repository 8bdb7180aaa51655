"""The steps of releasing one service and of bringing it back. When to take them is not decided here."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

from hostd.core.leases import ProcessId
from hostd.core.units import format_duration
from hostd.machine.processes import Process
from hostd.servers.launchers import Manager
from hostd.servers.record import Method, Rest, Start
from hostd.servers.server import ServiceError, expecting_json, poll_until
from hostd.servers.service import Service
from hostd.servers.watch import ServiceWatch

_LOOK_GAP_S = 0.1
_MANAGER_GAP_S = 1.0


class Operator:
    def __init__(self, service: Service, manager: Manager | None, watch: ServiceWatch) -> None:
        self._service = service
        self._adapter = service.adapter
        self.server = watch.server(service)
        self._manager = manager
        self._watch = watch

    @property
    def _means(self) -> Manager:
        if self._manager is None:
            raise ServiceError("the config gives no way to start or stop it; add container, unit or command")
        return self._manager

    async def is_down(self) -> bool:
        await self._watch.ask(self._service)
        return self._service.lifecycle.state(time.monotonic()) == "down"

    async def is_busy(self) -> bool:
        if self._service.activity.in_flight:
            return True
        with expecting_json():
            return await self._adapter.is_busy(self.server)

    async def check_start(self) -> None:
        """Raise unless it could be started. Its command line may give its share, before it has ever been seen."""
        with expecting_json():
            command = await self._means.start_command()
        record, self._service.command = self._service.record, command
        launch = self._adapter.recognise(Process(ProcessId("", 0, 0), 0, command))
        if launch and (launch.share or launch.model):
            if launch.model != record.model:
                record.most_held, record.was_model_found = Counter(), False
            record.share, record.model = launch.share or record.share, launch.model

    async def check_stop(self) -> None:
        await self.check_start()
        if await self._means.failure():
            raise ServiceError("something other than its unit, container or command runs it; stop that one yourself")

    async def prepare_rest(self, by: Method) -> Rest:
        """Raise unless it could be released and restored. Return what the restore will need."""
        async with self._step("checking it"):
            await (self.check_stop() if by == "stop" else self._adapter.check_can_sleep(self.server))
            await self._watch.ask(self._service)
            proof = None if self._service.observation.is_asleep else await self._adapter.prove(self.server)
        measured = self._service.measured
        held = self._service.held if measured and measured.usage.is_whole else Counter()
        return Rest(by, time.time(), held, self._service.observation.models or (), proof)

    async def release(self, by: Method) -> None:
        async with self._step("releasing it"):
            if by == "sleep":
                await self._adapter.release(self.server)
            else:
                await self._stop()
            await self._watch.ask(self._service)

    async def restore(self, rest: Rest | None) -> Start:
        """Start or wake it, and prove it. If waking fails, restart it."""
        began = time.time()
        async with self._step("starting it"):
            was_down = await self.is_down()
            if was_down:
                await self._means.start()
            await self._until_it_answers()
        try:
            return await self._wake(rest, began, may_differ=was_down)
        except ServiceError as error:
            if was_down or self._manager is None:
                raise
            async with self._step("restarting it"):
                await self.check_stop()
                await self._means.stop()
                await poll_until(self.is_down)
                await self._means.start()
                await self._until_it_answers()
            self._service.detail = f"its wake failed, so hostd restarted it: {error}"
            return await self._wake(rest, began, may_differ=True)

    async def _wake(self, rest: Rest | None, began: float, *, may_differ: bool) -> Start:
        async with self._step("waking it"):
            try:
                await self._adapter.restore(self.server, rest.models if rest else ())
                ready_s = time.time() - began
                proof = await self._adapter.prove(self.server)
            except ServiceError as error:
                if error.status != HTTPStatus.UNAUTHORIZED:
                    raise
                self._service.detail = f"it answers, but was not proved: {error}"  # a restart would not cure that
                return Start(began, time.time() - began)
            start = Start(began, ready_s, time.time() - began if proof is not None or (rest and rest.models) else None)
            await self._watch.ask(self._service)
        if rest and rest.proof is not None and proof != rest.proof and not may_differ:
            raise ServiceError(
                f"it answered {proof!r} where it had answered {rest.proof!r}, so its weights are damaged"
            )
        return start

    async def _stop(self) -> None:
        if self._service.observation.models:
            with suppress(ServiceError):  # this waits for the requests that such a server does not report
                await self._adapter.release(self.server)
        await self._means.stop()
        await poll_until(self.is_down)

    async def _until_it_answers(self) -> None:
        ask_manager_at = time.monotonic() + _MANAGER_GAP_S
        while self._service.lifecycle.observation is None:
            await asyncio.sleep(_LOOK_GAP_S)
            if self._manager and time.monotonic() > ask_manager_at:
                if await self.is_down() and (failure := await self._manager.failure()):
                    raise ServiceError(failure)
                ask_manager_at = time.monotonic() + _MANAGER_GAP_S
            await self._watch.refresh()

    @asynccontextmanager
    async def _step(self, doing: str) -> AsyncIterator[None]:
        timeout_s = self._service.lifecycle.start_timeout_s
        try:
            with self._service.activity.working(is_use=False), expecting_json():
                async with asyncio.timeout(timeout_s):
                    yield
        except TimeoutError:
            raise ServiceError(
                f"{doing} took over {format_duration(timeout_s)}; check its log, or raise start_timeout"
            ) from None
