"""A service whose command is `docker run` or `docker exec`. That is only a client, which the server can outlive."""

from collections.abc import Sequence
from contextlib import suppress

from hostd.config.services import ServiceConfig
from hostd.core.leases import Container
from hostd.machine import procfs
from hostd.machine.commands import CommandError
from hostd.machine.containers import control, engine, execs
from hostd.machine.containers.calls import EngineCall, engine_call
from hostd.servers.launchers.command import CommandLauncher
from hostd.servers.launchers.protocol import text_of
from hostd.servers.server import ServiceError
from hostd.servers.sighting import Sighting


class EngineCommandLauncher(CommandLauncher):
    @staticmethod
    def suits(config: ServiceConfig) -> bool:
        call = engine_call(config.own_command)
        return bool(call and call.verb in ("run", "exec"))

    @property
    def _call(self) -> EngineCall:
        return _call_in([self._filled(word) for word in self._command])

    async def check_stop(self, sighting: Sighting | None) -> None:
        call = self._call
        is_cleared = call.is_set("rm", "replace") or self._config.stop_command
        if call.verb == "run" and "name" in call.options and not is_cleared:
            raise ServiceError("its container would outlast a stop, and keep its name from the next; add --rm")
        if self._is_running or not await self._started():  # the server may have outlived its client
            await super().check_stop(sighting)

    async def start(self, share: float | None) -> None:
        if (call := self._call).verb == "exec" and not self._is_running:
            described = await engine.describe(call.target, call.engine)
            if described and not described.is_active:  # as after a reboot
                await text_of([call.engine, "start", call.target], "start that container yourself")
        await super().start(share)

    def _to_run(self, command: list[str]) -> list[str]:
        return _call_in(command).in_foreground().with_tracking(self._folder.container_id, self._folder.mark, {})

    async def _ask_to_stop(self) -> None:
        """What `docker exec` started is stopped alone, and its container left for the next start."""
        await super()._ask_to_stop()
        if started := await self._started():
            try:
                await control.stop(started, self._stop_timeout_s)
            except CommandError as error:
                raise ServiceError(f"cannot stop it in container {started.id[:12]}: {error}") from None

    async def _started(self) -> Container | None:
        if (call := self._call).verb == "exec":
            return await execs.find(call, call.target, self._folder.mark)
        with suppress(OSError):
            container_id = procfs.container_in(call.id_file(self._cwd, self._folder.container_id).read_bytes())
            return await engine.find_running(container_id, call.engine) if container_id else None
        return None


def _call_in(command: Sequence[str]) -> EngineCall:
    call = engine_call(command)
    assert call
    return call
