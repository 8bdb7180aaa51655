"""A service's model files: that they can be read, what they weigh, and reading them ahead of its start."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from hostd.core.ledger import BoxKind, Ledger
from hostd.core.loads import LoadRecord, Readahead
from hostd.daemon.services.table import ServiceTable
from hostd.errors import HostdError
from hostd.machine import procfs
from hostd.machine.containers import engine
from hostd.machine.threads import in_daemon_thread
from hostd.models.loaders import uses_direct_io
from hostd.models.model import ModelQuery, Weights
from hostd.models.readahead.storage import Storage
from hostd.models.stores import stores_in
from hostd.servers.adapters import adapters
from hostd.servers.model_sizes import ServedModel, served, serving_of
from hostd.servers.server import ServiceError
from hostd.servers.service import Service
from hostd.servers.sighting import Sighting
from hostd.servers.wrapped import container_call


class ServiceModel:
    """The config's `model` must be readable. One that only the command line names is used if it can be found."""

    def __init__(self, name: str, table: ServiceTable, storage: Storage) -> None:
        config = table.get(name).config
        assert config
        self._name = name
        self._config = config
        self._table = table
        self._storage = storage
        self._model: ServedModel | None = None
        self.load: LoadRecord | None = None  # of the latest start
        self.evicted_bytes = 0

    @property
    def _service(self) -> Service:
        return self._table.get(self._name)

    @property
    def _own_command(self) -> tuple[str, ...]:
        return self._service.adapter.command_in(self._service.command) or self._service.command

    async def check(self) -> None:
        self._model = None
        self._model = await self.find_for(self._service)
        self._table.learn(self._name, replace(self._service.record, was_model_found=self._model is not None))

    async def find_for(self, service: Service) -> ServedModel | None:
        """Return the model that it would load, as `service` describes it. This changes no record."""
        if name := self._config.model or service.record.model:
            try:
                return await self._served(name, service.command, service.command)
            except HostdError as error:
                if self._config.model or service.record.was_model_found:
                    raise ServiceError(str(error)) from None
        return None

    def estimate_bytes(self, ledger: Ledger) -> int | None:
        return self._model.size_bytes(ledger, self._name) if self._model else None

    async def weigh(self, command: Sequence[str], model: str, ledger: Ledger) -> int | None:
        """Return what a model that the server loads by this command will take, if hostd can read it."""
        with suppress(HostdError):
            return (await self._served(model, command, self._service.command)).size_bytes(ledger, self._name)
        return None

    async def readable(self, paths: Sequence[str]) -> list[str]:
        """Return those of the server's files that hostd can find, by the paths that it knows them by."""
        found = []
        for path in paths:
            with suppress(HostdError):
                found += (await self._find(self._service.command, path)).files
        return found

    @asynccontextmanager
    async def loading(self, box: BoxKind) -> AsyncIterator[None]:
        """Enter once the start is admitted, since the ledger then says how much of MemFree it needs."""
        self.evicted_bytes, self.load = await self._storage.make_free(0), None
        readahead = Readahead(is_direct=uses_direct_io(self._own_command, is_unified=box is BoxKind.UNIFIED))
        prefetching = self._model and self._storage.read_ahead(self._model.weights.files, readahead, self._loader)
        try:
            yield
        finally:
            self.load = await prefetching.stop() if prefetching else None

    def _loader(self) -> list[int]:
        return [self._service.measured.sighting.top.pid] if self._service.measured else []

    async def _served(self, name: str, command: Sequence[str], launch: Sequence[str]) -> ServedModel:
        """`command` loads the model. `launch` starts the server, and so says which volumes its paths are in."""
        serving = serving_of(command, self._config.env, self._service.adapter)
        return await served(await self._find(launch, name), serving, partial(self._find, launch))

    async def _find(self, launch: Sequence[str], name: str) -> Weights:
        config, call = self._config, container_call(launch or self._config.own_command)
        sighting = self._service.measured.sighting if self._service.measured else None
        volumes = dict(sighting.container.volumes) if sighting and sighting.container else {}
        volumes |= await engine.volumes(config.container) if config.container else {}
        if call:
            volumes |= await engine.volumes(call.target, call.engine) if call.verb == "exec" else call.volumes
        return await self._storage.find(
            ModelQuery(name, config.cwd or str(Path.home()), stores=stores_in(config.env), volumes=volumes)
        )


async def weigh_running(storage: Storage, sighting: Sighting, ledger: Ledger) -> int | None:
    """Return what the model of a server that something else has started will take, if hostd can read it."""
    if (weights := await find_running(storage, sighting)) is None:
        return None
    serving = serving_of(sighting.top.command, await _environment(sighting), adapters()[sighting.kind])
    return (await served(weights, serving, partial(_find_as, sighting, storage))).size_bytes(ledger)


async def find_running(storage: Storage, sighting: Sighting) -> Weights | None:
    """Find the model that a running server names. Its files are then among those that hostd may evict."""
    with suppress(HostdError):
        return await _find_as(sighting, storage, sighting.launch.model or "")
    return None


async def _find_as(sighting: Sighting, storage: Storage, name: str) -> Weights:
    volumes = dict(sighting.container.volumes) if sighting.container else {}
    stores = {} if sighting.container else stores_in(await _environment(sighting))
    return await storage.find(ModelQuery(name, f"/proc/{sighting.top.pid}/cwd", stores=stores, volumes=volumes))


async def _environment(sighting: Sighting) -> dict[str, str]:
    return await in_daemon_thread(lambda: procfs.environment(sighting.top.pid))
