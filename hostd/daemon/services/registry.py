"""The controllers of the services that the config names: running them, and passing on the planner's decisions."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import psutil

from hostd._paths import StateDir
from hostd.config import Config
from hostd.core.clock import Clock
from hostd.core.leases import Container, ProcessId
from hostd.core.ledger import BoxKind, Ledger
from hostd.core.services import Event, Goal, Phase
from hostd.core.swaps import Cause, Departure, Release
from hostd.daemon.admission.queue import Queue
from hostd.daemon.faults import Duty, Faults, Tasks
from hostd.daemon.services.controller import ServiceController
from hostd.daemon.services.means import Means
from hostd.daemon.services.model import ServiceModel, find_running
from hostd.daemon.services.previews import StartPreview
from hostd.daemon.services.table import ServiceTable
from hostd.errors import ConflictError, NotFoundError
from hostd.machine import network, pidfd
from hostd.machine.containers import control
from hostd.models.readahead.storage import Storage
from hostd.planner.admit.plan import Plan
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
        faults: Faults,
        clock: Clock,
    ) -> None:
        self._table = table
        self._watch = watch
        self._storage = storage
        self._ledger = ledger
        self._faults = faults
        self._clock = clock
        self.controllers: dict[str, ServiceController] = {}
        self.previews: list[StartPreview] = []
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
            means = Means(name, table, operator, model, queue, ledger, clock)
            self.controllers[name] = ServiceController(means)
            self.previews.append(StartPreview(means))

    async def run(self) -> None:
        for wrapper in self._table.left_on_demand:  # removed or renamed, so nothing could ever make it give way
            pidfd.send(wrapper, CANCEL)
        async with Tasks(self._faults) as tasks:
            duties: dict[str, Duty] = {
                "watching for containers to guard": partial(self._prepare_kills, tasks),
                "watching for servers' models": partial(self._learn_models, tasks),
                **{f"service {name}": controller.run for name, controller in self.controllers.items()},
            }
            for name, duty in duties.items():
                tasks.create_task(self._faults.keep_running(name, duty), name=name)
            for name, controller in self.controllers.items():
                if controller.config.autostart:
                    await self._faults.keep_trying(f"autostart of {name}", partial(self._autostart, controller))

    def controller(self, name: str, action: str) -> ServiceController:
        """Return the one to give `action` to."""
        if name not in self._watch.servers:
            raise NotFoundError(f"there is no service {name!r}; 'hostd status' lists them")
        if name not in self.controllers:
            raise ConflictError(
                f"hostd may not {action} {name}; add it to the config, with a container, unit or command"
            )
        return self.controllers[name]

    def review(self, is_fresh: bool) -> None:
        for name, controller in self.controllers.items():
            with self._faults.contain(f"reviewing service {name}"):
                controller.review(is_fresh)

    def carry_out(self, plan: Plan) -> None:
        for name, controller in self.controllers.items():
            with self._faults.contain(f"carrying out the plan for service {name}"):
                controller.carry_out(plan)
        self._table.publish()

    def release_for_guard(self, name: str) -> None:
        """Lend it now, whatever its forecast says, and even while another service starts."""
        self.controllers[name].send(Event.LEND, Departure(Release.LEND, Cause.GUARD))

    def killers(self) -> dict[str, Callable[[], Awaitable[None]]]:
        """For the guard: how to kill each service that it may stop now. Each may be awaited on another thread's loop.

        One returns once the service has ended, and raises ServiceError with the cause if it has not.
        """
        return {name: each.killer() for name, each in self.controllers.items() if each.is_guarded}

    def note_runaway(self, name: str, why: str, peak_bytes: int, has_passed_claim: bool) -> None:
        """Take in the guard's kill, just before or after it lands. `peak_bytes` is what it had of the host's memory."""
        self.controllers[name].note_runaway(why, peak_bytes, has_passed_claim)

    async def _prepare_kills(self, tasks: asyncio.TaskGroup) -> None:
        """Find the way to each container that the guard may have to kill, while there is memory for that."""
        prepared: set[Container] = set()
        while True:
            targets = (each.target() for each in self.controllers.values() if each.is_guarded)
            containers = set(filter(None, (each.part_in_container for each in targets)))
            for container in containers - prepared:
                tasks.create_task(control.prepare_to_kill(container), name="preparing to kill a container")
            prepared = containers
            await self._table.changed()

    async def _learn_models(self, tasks: asyncio.TaskGroup) -> None:
        """Find the model that each running server names, whoever started it, so that its files can be evicted."""
        learned: set[tuple[ProcessId, bool]] = set()
        while True:
            sightings = (each.measured.sighting for each in self._watch.servers.values() if each.measured)
            # A container's volumes are known only a moment after its processes, so that is a second try.
            naming = {(each.top.id, each.container is None): each for each in sightings if each.launch.model}
            if naming.keys() != learned and self._ledger().kind is BoxKind.UNIFIED:
                for key in naming.keys() - learned:
                    tasks.create_task(find_running(self._storage, naming[key]), name="finding a server's model")
                learned = set(naming)
            await self._table.changed()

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
        is_left_alone = controller.service.goal is None and controller.service.phase is not Phase.HALTED
        if is_left_alone and seen.health.state(self._clock.monotonic()) == "down":
            controller.send(Event.START)
        while (service := controller.service).goal is Goal.UP and not (service.detail or service.reason):
            await self._table.changed()
