"""The steps of releasing one service and of bringing it back. When to take them is not decided here."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

from hostd.config.services import GENERIC, LAUNCHERS
from hostd.core.clock import Clock
from hostd.core.units import format_duration
from hostd.servers.adapters import adapters
from hostd.servers.entries import has_no_address
from hostd.servers.killing import Target
from hostd.servers.launchers.protocol import Launcher
from hostd.servers.log_excerpt import cause_or_ending, ending
from hostd.servers.proof import CERTAIN_PROMPT, SHORT_PROMPT
from hostd.servers.protocol import Adapter
from hostd.servers.record import Method, Rest, StartRecord
from hostd.servers.server import DisturbedError, Server, ServiceError, expecting_json, poll_until
from hostd.servers.service import Observed
from hostd.servers.watch import ServerWatch

_LAUNCHER_GAP_S = 1.0
_SEARCHED_LINES = 400  # an engine's error is followed by its server's, and both have long tracebacks
_GONE_WITHIN_S = 10.0


class Operator:
    """It acts on the server and reports back, and changes no record."""

    def __init__(self, name: str, launcher: Launcher | None, watch: ServerWatch, clock: Clock) -> None:
        self._name = name
        self._launcher = launcher
        self._watch = watch
        self._clock = clock

    @property
    def _seen(self) -> Observed:
        return self._watch.servers[self._name]

    @property
    def _adapter(self) -> Adapter:
        """With no API, a server can only be started and stopped, as a generic one can."""
        return self._seen.adapter if self._seen.launch.speaks_http else adapters()[GENERIC]

    @property
    def server(self) -> Server:
        return self._watch.api_of(self._name)

    @property
    def _means(self) -> Launcher:
        if self._launcher is None:
            raise ServiceError(f"the config gives no way to start or stop it; add {LAUNCHERS}")
        return self._launcher

    async def look(self) -> None:
        await self._watch.ask(self._name)

    async def is_down(self) -> bool:
        await self.look()
        return self._seen.health.state(self._clock.monotonic()) == "down"

    async def is_busy(self) -> bool:
        if self._seen.activity.in_flight:
            return True
        with expecting_json():
            return await self._adapter.is_busy(self.server)

    async def check_start(self) -> tuple[str, ...]:
        """Raise unless it could be started. Return its command line, as far as that is known."""
        command, config = await self._means.check_start(), self._seen.config
        if config and has_no_address(config):
            raise ServiceError("when the config was read, its port was not clear; add url, or run 'hostd reload'")
        return command

    async def check_stop(self) -> None:
        await self._means.check_stop(self._seen.measured.sighting if self._seen.measured else None)

    async def log(self, line_count: int) -> list[str]:
        return await self._means.log(line_count)

    def target(self) -> Target:
        seen = self._watch.target(self._name)
        return self._launcher.aim(seen) if self._launcher else seen

    async def kill(self) -> None:
        """Unless its launcher can tell that it runs the server, what has the server's port may be a stranger."""
        await self.check_stop()
        with suppress(ServiceError):  # its launcher may be allowed what hostd is not
            await (self.target() if self._means.sees_its_end else self._means.aim(Target())).kill()

    async def how_it_ended(self) -> str:
        return await self._with_log(await self._means.failure() or "it has exited; see its log")

    async def clear_away(self) -> None:
        """End whatever its launcher still runs. Unlike a release, this asks nothing of the server."""
        if self._launcher:
            async with self._step("ending it"):
                await self._launcher.stop()
        with suppress(TimeoutError):
            async with asyncio.timeout(_GONE_WITHIN_S):
                await poll_until(self.is_down)

    async def prepare_rest(self, by: Method) -> Rest:
        """Raise unless it could be released and restored. Return what the restore will need."""
        async with self._step("checking it"):
            await (self.check_stop() if by == "stop" else self._check_sleep())
            await self._watch.ask(self._name)
            is_asleep = self._seen.observation.is_asleep
            proof = None if is_asleep else await self._adapter.prove(self.server, CERTAIN_PROMPT)
        measured = self._seen.measured
        held = self._seen.held if measured and measured.usage.is_whole else Counter()
        return Rest(by, self._clock.time(), held, self._seen.observation.models or (), proof)

    async def release(self, by: Method) -> None:
        async with self._step("releasing it"):
            if by == "sleep":
                await self._adapter.release(self.server)
            else:
                await self._stop()
            await self._watch.ask(self._name)

    async def unload(self, model: str) -> None:
        async with self._step("unloading a model"):
            await self._adapter.unload(self.server, model)
            await self._watch.ask(self._name)

    async def restore(self, rest: Rest | None, share: float | None) -> tuple[StartRecord, str | None]:
        """Start or wake it, and prove it. If waking fails, restart it. Also return what the owner should know."""
        began = self._clock.time()
        async with self._step("starting it"):
            was_down = await self.is_down()
            await (self._start(share) if was_down else self._until_it_answers())
        try:
            return await self._wake(rest, began, may_differ=was_down)
        except ServiceError as error:
            if was_down or self._launcher is None:
                raise
            async with self._step("restarting it"):
                await self.check_stop()
                await self._means.stop()
                await poll_until(self.is_down)
                await self._start(share)
            start, remark = await self._wake(rest, began, may_differ=True)
            return start, remark or f"its wake failed, so hostd restarted it: {error}"

    async def _check_sleep(self) -> None:
        await self._adapter.check_can_sleep(self.server)
        top = self._seen.measured.sighting.top if self._seen.measured else None
        if top and self._adapter.recognise(top) and (obstacle := self._adapter.sleep_obstacle(top)):
            raise ServiceError(obstacle)

    async def _wake(self, rest: Rest | None, began: float, *, may_differ: bool) -> tuple[StartRecord, str | None]:
        expected = rest.proof if rest and not may_differ else None
        async with self._step("waking it"):
            try:
                await self._adapter.restore(self.server, rest.models if rest else ())
                ready_s = self._clock.time() - began
                proof = await self._adapter.prove(self.server, SHORT_PROMPT if expected is None else CERTAIN_PROMPT)
            except ServiceError as error:
                if error.status != HTTPStatus.UNAUTHORIZED:
                    raise
                remark = f"it answers, but was not proved: {error}"  # a restart would not cure that
                return StartRecord(began, self._clock.time() - began), remark
            has_answered = proof is not None or (rest and rest.models)
            start = StartRecord(began, ready_s, self._clock.time() - began if has_answered else None)
            await self._watch.ask(self._name)
        if expected not in (None, proof):
            raise ServiceError(f"it answered {proof!r} where it had answered {expected!r}, so its weights are damaged")
        return start, None

    async def _stop(self) -> None:
        if self._seen.observation.models:
            assert self._seen.config
            with suppress(ServiceError, TimeoutError):  # this waits for the requests that such a server does not report
                await asyncio.wait_for(self._adapter.release(self.server), self._seen.config.drain_timeout)
        await self._means.stop()
        await poll_until(self.is_down)

    async def _start(self, share: float | None) -> None:
        disturbance = self._seen.adapter.disturbance
        earlier = await self._log_to_search()
        await self._means.start(share)
        try:
            await self._until_it_answers(logged_before=earlier)
        except ServiceError as error:
            if disturbance and any(disturbance in line for line in _added(earlier, await self._log_to_search())):
                raise DisturbedError(f"a neighbour freed memory while it was measuring its own: {error}") from None
            raise

    async def _log_to_search(self) -> list[str]:
        with suppress(ServiceError):
            return await self.log(_SEARCHED_LINES)
        return []

    async def _until_it_answers(self, logged_before: list[str] | None = None) -> None:
        ask_launcher_at, has_appeared = self._clock.monotonic() + _LAUNCHER_GAP_S, False

        async def answers() -> bool:
            nonlocal ask_launcher_at, has_appeared
            if await self.is_down() and self._launcher and self._clock.monotonic() > ask_launcher_at:
                failure = await self._launcher.failure()
                if failure or (has_appeared and not self._launcher.sees_its_end):
                    log = await self._log_to_search()
                    own = _added(logged_before or [], log)  # an earlier start may have failed for another cause
                    quoted = cause_or_ending(own) if own else ending(log)
                    raise ServiceError((failure or "it exited while starting; see its log") + quoted)
                ask_launcher_at = self._clock.monotonic() + _LAUNCHER_GAP_S
            has_appeared |= bool(self._seen.measured and not self._seen.measured.sighting.is_launcher)
            return self._seen.health.observation is not None

        await poll_until(answers)

    async def _with_log(self, failure: str) -> str:
        return failure + ending(await self._log_to_search())

    @asynccontextmanager
    async def _step(self, doing: str) -> AsyncIterator[None]:
        timeout_s = self._seen.health.start_timeout_s
        try:
            with self._seen.activity.working(is_use=False), expecting_json():
                async with asyncio.timeout(timeout_s):
                    yield
        except TimeoutError:
            failure = f"{doing} took over {format_duration(timeout_s)}; raise start_timeout, or check its log"
            raise ServiceError(await self._with_log(failure)) from None


def _added(earlier: list[str], later: list[str]) -> list[str]:
    """Given the end of a log at two times, return the lines that came between."""
    kept = next(count for count in range(len(earlier), -1, -1) if earlier[len(earlier) - count :] == later[:count])
    return later[kept:]
