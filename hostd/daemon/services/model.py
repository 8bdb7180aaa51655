"""A service's model files: that they can be read, what they weigh, and reading them ahead of its start."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from hostd.core.ledger import BoxKind
from hostd.core.loads import LoadRecord, Readahead
from hostd.daemon.services.table import ServiceTable
from hostd.errors import HostdError
from hostd.machine import procfs
from hostd.machine.containers import engine
from hostd.machine.threads import in_daemon_thread
from hostd.models.estimate import estimate
from hostd.models.loaders import context_in, uses_direct_io
from hostd.models.model import ModelQuery, Weights
from hostd.models.readahead.storage import Storage
from hostd.models.stores import stores_in
from hostd.servers.adapters import adapters
from hostd.servers.protocol import Adapter, Memory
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
        self._weights: Weights | None = None
        self.load: LoadRecord | None = None  # of the latest start
        self.evicted_bytes = 0

    @property
    def _service(self) -> Service:
        return self._table.get(self._name)

    @property
    def _own_command(self) -> tuple[str, ...]:
        return self._service.adapter.command_in(self._service.command) or self._service.command

    async def check(self) -> None:
        record, self._weights = self._service.record, None
        if name := self._config.model or record.model:
            try:
                self._weights = await self._find(name)
            except HostdError as error:
                if self._config.model or record.was_model_found:
                    raise ServiceError(str(error)) from None
            self._table.learn(self._name, replace(self._service.record, was_model_found=self._weights is not None))

    def estimate_bytes(self, box: BoxKind) -> int | None:
        if self._weights is None:
            return None
        return _estimate_bytes(self._weights, self._service.adapter, self._own_command, box)

    async def weigh(self, command: Sequence[str], model: str, box: BoxKind) -> int | None:
        """Return what a model that the server loads by this command will take, if hostd can read it."""
        with suppress(HostdError):
            return estimate(await self._find(model), context_in(command), uses_gpu=box is not BoxKind.HOST).total_bytes
        return None

    async def readable(self, paths: Sequence[str]) -> list[str]:
        """Return those of the server's files that hostd can find, by the paths that it knows them by."""
        found = []
        for path in paths:
            with suppress(HostdError):
                found += (await self._find(path)).files
        return found

    @asynccontextmanager
    async def loading(self, box: BoxKind) -> AsyncIterator[None]:
        """Enter once the start is admitted, since the ledger then says how much of MemFree it needs."""
        self.evicted_bytes, self.load = await self._storage.make_free(0), None
        readahead = Readahead(is_direct=uses_direct_io(self._own_command, is_unified=box is BoxKind.UNIFIED))
        prefetching = self._weights and self._storage.read_ahead(self._weights.files, readahead, self._loader)
        try:
            yield
        finally:
            self.load = await prefetching.stop() if prefetching else None

    def _loader(self) -> list[int]:
        return [self._service.measured.sighting.top.pid] if self._service.measured else []

    async def _find(self, name: str) -> Weights:
        config, call = self._config, container_call(self._service.command or self._config.own_command)
        sighting = self._service.measured.sighting if self._service.measured else None
        volumes = dict(sighting.container.volumes) if sighting and sighting.container else {}
        volumes |= await engine.volumes(config.container) if config.container else {}
        if call:
            volumes |= await engine.volumes(call.target, call.engine) if call.verb == "exec" else call.volumes
        return await self._storage.find(
            ModelQuery(name, config.cwd or str(Path.home()), stores=stores_in(config.env), volumes=volumes)
        )


async def weigh_running(storage: Storage, sighting: Sighting, box: BoxKind) -> int | None:
    """Return what the model of a server that something else has started will take, if hostd can read it."""
    weights = await find_running(storage, sighting)
    return _estimate_bytes(weights, adapters()[sighting.kind], sighting.top.command, box) if weights else None


async def find_running(storage: Storage, sighting: Sighting) -> Weights | None:
    """Find the model that a running server names. Its files are then among those that hostd may evict."""
    pid, volumes = sighting.top.pid, dict(sighting.container.volumes) if sighting.container else {}
    environ = b"" if sighting.container else await in_daemon_thread(lambda: procfs.read(pid, "environ"))
    variables = (os.fsdecode(entry).partition("=") for entry in environ.split(b"\0"))
    stores = stores_in({name: value for name, _, value in variables})
    query = ModelQuery(sighting.launch.model or "", f"/proc/{pid}/cwd", stores=stores, volumes=volumes)
    with suppress(HostdError):
        return await storage.find(query)
    return None


def _estimate_bytes(weights: Weights, adapter: Adapter, command: Sequence[str], box: BoxKind) -> int:
    context, attention = context_in(command), weights.attention
    if context is None and attention and adapter.memory is Memory.SHARE:
        context = attention.longest_context  # it refuses to start unless its share holds that much
    estimated = estimate(weights, context, uses_gpu=box is not BoxKind.HOST)
    given_bytes = adapter.launch_in(command).kv_cache_bytes
    return (replace(estimated, kv_cache_bytes=given_bytes) if given_bytes else estimated).total_bytes
