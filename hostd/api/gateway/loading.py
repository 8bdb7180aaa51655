"""The gateway of a server that loads models on request. Each such load waits in the queue first."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from aiohttp import web

from hostd.api.gateway.call import Call
from hostd.api.gateway.gateway import Gateway
from hostd.planner.waiter import Load
from hostd.servers.server import expecting_json
from hostd.servers.service import Service


@dataclass(frozen=True)
class Wanted:
    model: str  # its full name
    details: dict[str, Any]  # whatever else its load depends on


class LoadingGateway(Gateway, ABC):
    @abstractmethod
    async def _wanted_by(self, call: Call) -> Wanted | None:
        """Return the model that a request needs. The server answers for itself if there is none."""

    @abstractmethod
    async def _is_loaded(self, wanted: Wanted) -> bool: ...

    @abstractmethod
    async def _load_for(self, wanted: Wanted) -> Load | None:
        """Ask afresh. Return None if there is nothing to load."""

    @abstractmethod
    async def _load(self, wanted: Wanted) -> None: ...

    async def _pass_on(self, call: Call, wanted: Wanted | None) -> web.StreamResponse:
        return await call.forward(self._server)

    @cached_property
    def _one_load(self) -> asyncio.Lock:
        return asyncio.Lock()

    async def _work(self, call: Call) -> web.StreamResponse:
        """A request that waits for a load is not counted as running, or the room for it could never be made."""

        def is_over(service: Service) -> bool:
            return call.patience.has_run_out(service) or service.goal is not None or service.is_stopped

        has_loaded = False
        while True:
            async with self._working(call):
                with expecting_json():
                    wanted = await self._wanted_by(call)
                with self.service.activity_of(wanted.model).working(is_use=True) if wanted else nullcontext():
                    with expecting_json():
                        is_ready = wanted is None or has_loaded or await self._is_loaded(wanted)
                    if is_ready:
                        return await self._pass_on(call, wanted)
            assert wanted
            cut_short = await self._controller.unless(is_over, self._load_in_turn(wanted))
            if cut_short and call.patience.has_run_out(cut_short):
                raise self._unavailable(cut_short)
            has_loaded = cut_short is None and self.service.goal is None

    async def _load_in_turn(self, wanted: Wanted) -> None:
        async with self._one_load:
            with expecting_json():
                if load := await self._load_for(wanted):  # the request before this one may have loaded it
                    async with self._controller.loading(load):
                        await self._load(wanted)
