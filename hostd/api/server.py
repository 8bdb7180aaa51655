"""`hostd serve`: the coordinator, with the API in front of it."""

import asyncio
import logging
import signal
from contextlib import closing

from aiohttp import web

from hostd._paths import StateDir
from hostd.api.announce import announced
from hostd.api.application import application
from hostd.api.gateway.listening import gateways
from hostd.api.overview import OverviewRoutes
from hostd.api.ports import SHUTDOWN_GRACE_S, open_port
from hostd.api.problems import is_worth_logging
from hostd.config import Config
from hostd.core.claims import HOST
from hostd.core.units import format_size
from hostd.daemon.coordinator import Coordinator
from hostd.daemon.state_dir import owning
from hostd.daemon.systemd import Notifier
from hostd.daemon.token_book import TokenBook
from hostd.machine import prctl
from hostd.runner.folder import write_whole
from hostd.store.database import Store

_log = logging.getLogger(__name__)


class _StoppedError(Exception):
    """Ends the task group, and with it every task."""


def serve(config: Config, state: StateDir) -> None:
    """Run until SIGTERM or SIGINT. Jobs carry on, and the next daemon picks them up."""
    prctl.set_name("hostd")
    logging.getLogger("aiohttp.server").addFilter(is_worth_logging)
    with owning(state), closing(Store(state.database)) as store:
        write_whole(state.ffmpeg_name, config.ffmpeg, survives_power_cut=False)
        try:
            asyncio.run(_serve(config, state, store))
        except ExceptionGroup as ended:
            for error in ended.exceptions:
                if not isinstance(error, _StoppedError):
                    raise error from error.__cause__
    _log.info("stopped")


async def _serve(config: Config, state: StateDir, store: Store) -> None:
    notifier, stopping = Notifier(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    async with asyncio.TaskGroup() as tasks:
        coordinator = Coordinator(config, state, store, tasks)
        overview = OverviewRoutes(coordinator)  # first, so that it counts the jobs that ended with no daemon
        tokens = TokenBook(state, store)
        tasks.create_task(coordinator.run(), name="coordinator")
        await coordinator.has_started.wait()
        tasks.create_task(overview.run(), name="overview")
        runner = web.AppRunner(
            application(coordinator, overview, tokens),
            access_log=None,
            handler_cancellation=True,  # a caller that hangs up stops waiting for its lease
            shutdown_timeout=SHUTDOWN_GRACE_S,
        )
        await runner.setup()
        try:
            async with gateways(coordinator, tokens):
                overview.listen = await _listen(runner, config, state)
                _log_start(coordinator, state, overview.listen)
                notifier.send("READY=1")
                tasks.create_task(notifier.feed_watchdog(lambda: coordinator.is_alive), name="watchdog")
                async with announced(overview.listen, coordinator.box_id):
                    await stopping.wait()
                    notifier.send("STOPPING=1")
        finally:
            state.socket.unlink(missing_ok=True)
            await runner.cleanup()
        raise _StoppedError


async def _listen(runner: web.AppRunner, config: Config, state: StateDir) -> str | None:
    """Open TCP, if it is on, and then the socket. Return the TCP address."""
    address = await open_port(runner, config.listen, "listen") if config.listen else None
    state.socket.unlink(missing_ok=True)
    await web.UnixSite(runner, state.socket, backlog=1024).start()
    state.socket.chmod(0o600)
    return address


def _log_start(coordinator: Coordinator, state: StateDir, address: str | None) -> None:
    ledger = coordinator.ledger()
    sizes = (format_size(ledger.grantable_bytes(HOST)), format_size(ledger.pools[HOST].total_bytes))
    _log.info("ready on %s: %s of %s is grantable", " and ".join(filter(None, [str(state.socket), address])), *sizes)
