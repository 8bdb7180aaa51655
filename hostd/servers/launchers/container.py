"""A service that is a container which exists already."""

from hostd.errors import InvalidRequestError
from hostd.machine.containers import engine
from hostd.machine.containers.engine import Description
from hostd.servers.launchers.protocol import ANSWER_TIMEOUT_S, STARTED_APART, Launcher, text_of
from hostd.servers.server import ServiceError
from hostd.servers.sighting import Sighting
from hostd.servers.wrapped import only_idles


class ContainerLauncher(Launcher):
    def __init__(self, name: str, stop_timeout_s: float) -> None:
        self._name = name
        self._stop_timeout_s = stop_timeout_s
        self._engine = engine.usual_engine()
        self._fix = f"check that '{self._engine} ps -a' lists it for the user who runs hostd"

    async def check_start(self) -> tuple[str, ...]:
        described = await self._described()
        if described.is_removed_at_exit:
            fix = "drop that flag, or give its 'docker run' as the service's command"
            raise ServiceError(f"container {self._name} runs with --rm, so stopping it would remove it; {fix}")
        return described.command

    async def check_stop(self, sighting: Sighting | None) -> None:
        if sighting.is_apart if sighting else only_idles((await self._described()).command):
            raise ServiceError(STARTED_APART)
        await super().check_stop(sighting)

    async def start(self, share: float | None) -> None:
        await self._ask("start", timeout_s=None)  # it is slow on a busy box, and the start has its own timeout

    async def stop(self) -> None:
        grace_s = round(self._stop_timeout_s)
        await self._ask("stop", "-t", str(grace_s), timeout_s=grace_s + ANSWER_TIMEOUT_S)

    async def failure(self) -> str | None:
        is_active = (await self._described()).is_active
        return None if is_active else f"its container has exited; see '{self._engine} logs {self._name}'"

    async def log(self, line_count: int) -> list[str]:
        return (await self._ask("logs", "--tail", str(line_count), with_stderr=True)).splitlines()

    async def _described(self) -> Description:
        try:
            described = await engine.inspect(self._name, self._engine)
        except InvalidRequestError as error:
            raise ServiceError(str(error)) from None
        if described is None:
            raise ServiceError(f"there is no container {self._name}; {self._fix}")
        return described

    async def _ask(self, *words: str, timeout_s: float | None = ANSWER_TIMEOUT_S, with_stderr: bool = False) -> str:
        return await text_of([self._engine, *words, self._name], self._fix, timeout_s, with_stderr=with_stderr)
