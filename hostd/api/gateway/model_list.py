"""The names that one service's server knows its models by, whether it is up or down."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from hostd.api.gateway.errors import UnknownModelError
from hostd.daemon.services.controller import ServiceController
from hostd.machine.threads import in_daemon_thread
from hostd.servers.launchers.command import launch_digest
from hostd.servers.protocol import Memory
from hostd.servers.server import Server, ServiceError, expecting_json

_DISK_PATIENCE_S = 2.0


class ModelList:
    def __init__(self, controller: ServiceController, server: Callable[[], Server]) -> None:
        self._controller = controller
        self._adapter = controller.service.adapter
        self._server = server
        self._listed_by: object = None  # the process that gave `names`, or the controller if that is out of sight
        self._on_disk: asyncio.Future[list[str]] | None = None
        self.own_names = (controller.name, *controller.config.aliases)
        self.names = list(self._last_listed)

    def __contains__(self, name: str) -> bool:
        return name in self.names or self._adapter.full_name(name) in map(self._adapter.full_name, self.names)

    @property
    def main(self) -> str | None:
        """The model that its own names stand for."""
        config, seen = self._controller.config, self._controller.service.observation
        loads_on_request = seen.models is not None or self._adapter.memory_of(config.own_command) is Memory.ON_REQUEST
        return config.served_as or self._adapter.main_model(self.names, loads_on_request)

    @property
    def _last_listed(self) -> tuple[str, ...]:
        record = self._controller.service.record
        return record.listed if record.spawned_with in (None, launch_digest(self._controller.config)) else ()

    async def refresh(self) -> None:
        """This starts nothing, and wakes nothing."""
        service = self._controller.service
        if service.health.observation:
            with suppress(ServiceError), expecting_json():
                self.names = await self._adapter.list_models(self._server())
                self._listed_by = service.health.process or self._controller
                self._controller.note_listed(self.names)
                return
        if self._on_disk is None or self._on_disk.done():  # one that hangs on a dead mount is not piled on
            self._on_disk = in_daemon_thread(partial(self._adapter.models_before_start, self._controller.config))
        await asyncio.wait([self._on_disk], timeout=_DISK_PATIENCE_S)
        foreseen = self._on_disk.result() if self._on_disk.done() and not self._on_disk.exception() else []
        self.names = list(dict.fromkeys([*foreseen, *self._last_listed]))

    async def served_name(self, asked: str) -> str:
        """Return the name to give the server, which is up."""
        if self._listed_by != (self._controller.service.health.process or self._controller):
            await self.refresh()
        if asked in self.own_names and (served_as := self._controller.config.served_as):
            return served_as
        if asked in self or not self.names:
            return asked
        if asked in self.own_names and self.main:
            return self.main
        fix = "ask for one of those" + (f", or set served_as for {self._controller.name}" * (asked in self.own_names))
        raise UnknownModelError(f"{self._controller.name} serves {', '.join(self.names)}; {fix}")
