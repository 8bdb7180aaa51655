"""The controllers of the services that the config names: running them, and passing on the planner's decisions."""

import asyncio
from collections.abc import Callable
from functools import partial

import psutil

from hostd._paths import StateDir
from hostd.config import Config
from hostd.core.claims import HOST
from hostd.core.clock import Clock
from hostd.core.ledger import Ledger
from hostd.core.services import Event, Goal
from hostd.core.swaps import Cause, Departure, Release
from hostd.daemon.admission.queue import Queue
from hostd.daemon.services.controller import ServiceController
from hostd.daemon.services.means import Means
from hostd.daemon.services.model import ServiceModel
from hostd.daemon.services.table import ServiceTable
from hostd.errors import ConflictError, NotFoundError
from hostd.machine import network, pidfd
from hostd.models.readahead.storage import Storage
from hostd.planner.admit.plan import Plan
from hostd.planner.snapshot import Snapshot
from hostd.runner.signals import CANCEL
from hostd.servers.launchers import launcher_for
from hostd.servers.launchers.command import Spawn, launch_digest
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
        for name, settings in config.services.items():
            record, ports = table.get(name).record, [each.record.port for each in table.configured()]
            spawn = Spawn(record.wrapper, record.port or (None if settings.url else network.free_port(ports)))
            if spawn.port != record.port:
                table.remember(name, port=spawn.port)
            is_old = record.spawned_with not in (None, launch_digest(settings))  # then its port may be old too
            watch.note_spawn(name, spawn.wrapper, spawn.port if is_old or not settings.url else None)
            folder = state.service(name)
            launcher = launcher_for(settings, config.stop_timeout, folder, spawn, partial(self._store_spawn, name))
            operator, model = Operator(name, launcher, watch, clock), ServiceModel(name, table, storage)
            self.controllers[name] = ServiceController(Means(name, table, operator, model, queue, ledger, clock))

    async def run(self) -> None:
        for wrapper in self._table.left_on_demand:  # removed or renamed, so nothing could ever make it give way
            pidfd.send(wrapper, CANCEL)
        async with asyncio.TaskGroup() as tasks:
            for name, controller in self.controllers.items():
                tasks.create_task(controller.run(), name=f"service {name}")
            for controller in self.controllers.values():
                if controller.config.autostart:
                    await self._autostart(controller)

    def controller(self, name: str, action: str) -> ServiceController:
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
            self.controllers[name].send(Event.LEND, Departure(Release.LEND, Cause.GUARD))
        return idle

    def _store_spawn(self, name: str, spawn: Spawn) -> None:
        config = self.controllers[name].config
        self._table.remember(
            name, **spawn._asdict(), spawned_with=launch_digest(config), was_on_demand=config.on_demand
        )
        self._watch.note_spawn(name, *spawn)

    async def _autostart(self, controller: ServiceController) -> None:
        """Return once the next service need not wait for this one any longer."""
        start = controller.service.record.last_start
        if controller.config.on_demand and start and start.at > psutil.boot_time():
            return  # it has given way since, and a reload must not undo that
        seen = await self._watch.ask(controller.name)
        if controller.service.goal is None and seen.health.state(self._clock.monotonic()) == "down":
            controller.send(Event.START)
        while (service := controller.service).goal is Goal.UP and not (service.detail or service.reason):
            await self._table.changed()
