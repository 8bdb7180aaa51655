"""The controllers of the services that the config names: running them, and passing on the planner's decisions."""

import asyncio
from collections.abc import Callable
from urllib.parse import quote

from hostd._paths import StateDir
from hostd.config import Config
from hostd.core.claims import HOST
from hostd.core.clock import Clock
from hostd.core.leases import ProcessId
from hostd.core.ledger import Ledger
from hostd.core.services import Event, Goal
from hostd.daemon.admission.queue import Queue
from hostd.daemon.services.controller import ServiceController
from hostd.daemon.services.model import ServiceModel
from hostd.daemon.services.steps import Steps
from hostd.daemon.services.table import ServiceTable
from hostd.errors import ConflictError, NotFoundError
from hostd.models.readahead.storage import Storage
from hostd.planner.admit.plan import Plan
from hostd.planner.snapshot import Snapshot
from hostd.replies import ServiceAction
from hostd.servers.launchers import launcher_for
from hostd.servers.operator import Operator
from hostd.servers.watch import ServerWatch


class ServiceRegistry:
    def __init__(
        self,
        config: Config,
        state: StateDir,
        table: ServiceTable,
        watch: ServerWatch,
        storage: Storage,
        queue: Queue,
        ledger: Callable[[], Ledger],
        clock: Clock,
    ) -> None:
        self._table = table
        self._watch = watch
        self._clock = clock
        self.controllers: dict[str, ServiceController] = {}
        self.models: dict[str, ServiceModel] = {}
        for name, settings in config.services.items():

            def store_wrapper(wrapper: ProcessId, name: str = name) -> None:
                table.remember(name, wrapper=wrapper)

            folder, wrapper = state.services / quote(name, safe=" ").replace(".", "%2E"), table.get(name).record.wrapper
            launcher = launcher_for(settings, config.stop_timeout, folder, wrapper, store_wrapper)
            self.models[name] = ServiceModel(name, table, storage)
            steps = Steps(name, table, Operator(name, launcher, watch, clock), self.models[name], queue, ledger, clock)
            self.controllers[name] = ServiceController(table, steps, clock)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for name, controller in self.controllers.items():
                tasks.create_task(controller.run(), name=f"service {name}")
            for controller in self.controllers.values():
                if controller.config.autostart:
                    await self._autostart(controller)

    def controller(self, name: str, action: ServiceAction) -> ServiceController:
        """Return the one to give `action` to."""
        if name not in self._watch.servers:
            raise NotFoundError(f"there is no service {name!r}; 'hostd status' lists them")
        if name not in self.controllers:
            raise ConflictError(
                f"hostd may not {action} {name}; add it to the config, with a container, unit or command"
            )
        return self.controllers[name]

    def review(self) -> None:
        for controller in self.controllers.values():
            controller.review()

    def carry_out(self, plan: Plan) -> None:
        for controller in self.controllers.values():
            controller.carry_out(plan)
        self._table.publish()

    def release_idle(self, snapshot: Snapshot, *, is_real: bool) -> list[str]:
        """For the guard: lend what is idle now, whatever its forecast says, and even while another service starts."""
        idle = [each.name for each in snapshot.lendable if each.frees[HOST] and each.may_go(snapshot.now)]
        for name in idle if is_real else ():
            self.controllers[name].send(Event.LEND, is_urgent=True)
        return idle

    async def _autostart(self, controller: ServiceController) -> None:
        """Return once the next service need not wait for this one any longer."""
        seen = await self._watch.ask(controller.name)
        if controller.service.goal is None and seen.health.state(self._clock.monotonic()) == "down":
            controller.send(Event.START)
        while (service := controller.service).goal is Goal.UP and not (service.detail or service.reason):
            await self._table.changed()
