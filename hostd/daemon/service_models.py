"""A service's model files: that they can be read, what they weigh, and reading them ahead of its start."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from hostd.core.claims import Amounts
from hostd.errors import HostdError
from hostd.machine.threads import in_daemon_thread
from hostd.planner.estimates import claim_for_weights
from hostd.services.server import ServiceError
from hostd.services.service import Service
from hostd.weights.files import Weights, find_weights

_PATIENCE_S = 5.0
_RETRY_S = 1.0


class ServiceModel:
    def __init__(self, service: Service) -> None:
        assert service.config
        self._service = service
        self._name = service.config.model
        self._look: asyncio.Future[Weights] | None = None
        self._weights: Weights | None = None
        self.is_awaited = False

    async def check(self) -> None:
        """Raise if the config names a model that cannot be read now."""
        if (name := self._name) is None:
            return
        if self._look is None or self._look.done():  # a dead mount gets one stuck thread, not one for each look
            self._look = in_daemon_thread(lambda: find_weights(Path(name).expanduser()))
        try:
            self._weights = await asyncio.wait_for(asyncio.shield(self._look), _PATIENCE_S)
        except TimeoutError:
            raise ServiceError(f"{name} does not answer; check the mount that it is on") from None
        except HostdError as error:
            raise ServiceError(str(error)) from None

    async def until_it_answers(self) -> None:
        try:
            while True:
                try:
                    return await self.check()
                except ServiceError as error:
                    self._service.detail, self.is_awaited = f"waiting for its model: {error}", True
                await asyncio.sleep(_RETRY_S)
        finally:
            self.is_awaited = False

    async def estimate_bytes(self) -> int | None:
        return claim_for_weights(self._weights.size_bytes) if self._weights else None

    @asynccontextmanager
    async def loading(self, size: Amounts) -> AsyncIterator[None]:
        yield
