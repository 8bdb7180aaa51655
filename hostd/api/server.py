"""`hostd serve`: the coordinator, with the API in front of it."""

import asyncio
import logging
import os
import signal
from contextlib import closing

from aiohttp import web

from hostd._paths import StateDir
from hostd.api.access import guard
from hostd.api.controls import ControlRoutes
from hostd.api.jobs import JobRoutes
from hostd.api.leases import LeaseRoutes
from hostd.api.models import ModelRoutes
from hostd.api.overview import OverviewRoutes
from hostd.api.presets import PresetRoutes
from hostd.api.problems import as_problems
from hostd.api.route import Route
from hostd.config import Config
from hostd.core.claims import HOST
from hostd.core.units import MIB, format_size
from hostd.daemon.coordinator import Coordinator
from hostd.daemon.state_dir import ensure_token, owning
from hostd.daemon.systemd import Notifier
from hostd.errors import HostdError
from hostd.machine import network, prctl
from hostd.runner.folder import write_whole
from hostd.store.database import Store

_log = logging.getLogger(__name__)

_LARGEST_BODY_BYTES = 4 * MIB  # above the kernel's own limit on a command line and its environment
_SHUTDOWN_GRACE_S = 0.1


class _StoppedError(Exception):
    """Ends the task group, and with it every task."""


def serve(config: Config, state: StateDir) -> None:
    """Run until SIGTERM or SIGINT. Jobs carry on, and the next daemon picks them up."""
    prctl.set_name("hostd")
    with owning(state), closing(Store(state.database)) as store:
        write_whole(state.ffmpeg_name, config.ffmpeg, survives_power_cut=False)
        try:
            asyncio.run(_serve(config, state, store))
        except ExceptionGroup as ended:
            for error in ended.exceptions:
                if not isinstance(error, _StoppedError):
                    raise error from error.__cause__
    _log.info("stopped")


def _routes(coordinator: Coordinator, overview: OverviewRoutes) -> list[Route]:
    return [
        *overview.routes(),
        *LeaseRoutes(coordinator).routes(),
        *JobRoutes(coordinator).routes(),
        *ModelRoutes(coordinator).routes(),
        *ControlRoutes(coordinator).routes(),
        *PresetRoutes(coordinator).routes(),
    ]


def _application(coordinator: Coordinator, overview: OverviewRoutes, token: str) -> web.Application:
    routes = _routes(coordinator, overview)
    access = {route.handler: route.access for route in routes}
    application = web.Application(middlewares=[as_problems, guard(token, access)], client_max_size=_LARGEST_BODY_BYTES)
    application.add_routes(web.route(route.method, route.path, route.handler) for route in routes)
    return application


async def _serve(config: Config, state: StateDir, store: Store) -> None:
    notifier, stopping = Notifier(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    async with asyncio.TaskGroup() as tasks:
        coordinator = Coordinator(config, state, store, tasks)
        tasks.create_task(coordinator.run(), name="coordinator")
        await coordinator.has_started.wait()
        overview = OverviewRoutes(coordinator)
        tasks.create_task(overview.feed.run(), name="status feed")
        runner = web.AppRunner(
            _application(coordinator, overview, ensure_token(state)),
            access_log=None,
            handler_cancellation=True,  # a caller that hangs up stops waiting for its lease
            shutdown_timeout=_SHUTDOWN_GRACE_S,
        )
        await runner.setup()
        try:
            overview.listen = await _listen(runner, config, state)
            _log_start(coordinator, state, overview.listen)
            notifier.send("READY=1")
            tasks.create_task(notifier.feed_watchdog(lambda: coordinator.is_alive), name="watchdog")
            await stopping.wait()
            notifier.send("STOPPING=1")
        finally:
            state.socket.unlink(missing_ok=True)
            await runner.cleanup()
        raise _StoppedError


async def _listen(runner: web.AppRunner, config: Config, state: StateDir) -> str | None:
    """Open TCP, if it is on, and then the socket. Return the TCP address."""
    address = None
    if config.listen:
        try:
            await web.TCPSite(runner, *config.listen).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            fix = "set 'listen' in the config to another address, or to off"
            raise HostdError(f"cannot listen on {network.join_host_port(*config.listen)}: {cause}; {fix}") from None
        address = network.join_host_port(*runner.addresses[0][:2])
    state.socket.unlink(missing_ok=True)
    await web.UnixSite(runner, state.socket, backlog=1024).start()
    state.socket.chmod(0o600)
    return address


def _log_start(coordinator: Coordinator, state: StateDir, address: str | None) -> None:
    ledger = coordinator.ledger()
    sizes = (format_size(ledger.grantable_bytes(HOST)), format_size(ledger.pools[HOST].total_bytes))
    _log.info("ready on %s: %s of %s is grantable", " and ".join(filter(None, [str(state.socket), address])), *sizes)
