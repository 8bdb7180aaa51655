"""`hostd serve`: the coordinator, with the API in front of it."""

import asyncio
import logging
import signal
from collections.abc import Callable
from contextlib import closing, suppress

from aiohttp import web

from hostd._paths import StateDir
from hostd.api.announce import announced
from hostd.api.application import application
from hostd.api.gateway.listening import gateways
from hostd.api.overview import OverviewRoutes
from hostd.api.ports import SHUTDOWN_GRACE_S, OwnSocket, open_port
from hostd.api.problems import is_worth_logging
from hostd.api.token_table import TokenBook
from hostd.config import Config
from hostd.core.claims import HOST
from hostd.core.units import format_size
from hostd.daemon.admission.scheduler import Coordinator
from hostd.daemon.reloading import Reloader
from hostd.daemon.state_dir import owning
from hostd.daemon.systemd import Notifier
from hostd.errors import HostdError
from hostd.machine import prctl
from hostd.runner.folder import write_whole
from hostd.runner.spawn import allow_many_files
from hostd.store.database import Store

_log = logging.getLogger(__name__)

_DRAIN_PATIENCE_S = 45.0
_DRAIN_LOOK_S = 0.05


class _StoppedError(Exception):
    """Ends the task group, and with it every task."""


def serve(read_config: Callable[[], Config], state: StateDir) -> None:
    """Run until SIGTERM or SIGINT. Jobs carry on, and the next daemon picks them up."""
    reloader = Reloader(read_config)
    prctl.set_name("hostd")
    allow_many_files()
    logging.getLogger("aiohttp.server").addFilter(is_worth_logging)
    with owning(state), closing(Store(state.database)) as store, closing(OwnSocket(state.socket)) as own_socket:
        asyncio.run(_serve_each_config(reloader, state, store, own_socket))
    _log.info("stopped")


async def _serve_each_config(reloader: Reloader, state: StateDir, store: Store, own_socket: OwnSocket) -> None:
    def reload() -> None:
        with suppress(HostdError):  # the log and the status have it
            reloader.ask(store)

    notifier, stopping, loop = Notifier(), asyncio.Event(), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGHUP, reload)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    while not stopping.is_set():
        try:
            await _serve(reloader, state, store, own_socket, notifier, stopping)
        except ExceptionGroup as ended:
            error = next((each for each in ended.exceptions if not isinstance(each, _StoppedError)), None)
            if error and not reloader.fall_back(error):
                raise error from error.__cause__
    notifier.send("STOPPING=1")


async def _serve(
    reloader: Reloader,
    state: StateDir,
    store: Store,
    own_socket: OwnSocket,
    notifier: Notifier,
    stopping: asyncio.Event,
) -> None:
    with suppress(OSError):  # a full disk is no reason to leave running jobs unguarded
        write_whole(state.ffmpeg_name, reloader.config.ffmpeg, survives_power_cut=False)
    async with asyncio.TaskGroup() as tasks:
        coordinator = Coordinator(reloader, state, store, tasks)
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
                if address := reloader.config.listen:
                    overview.listen = await open_port(runner, address, "listen")
                await own_socket.serve(runner)
                reloader.note_start()
                coordinator.may_act.set()
                _log_start(coordinator, state, overview.listen)
                notifier.send("READY=1")
                tasks.create_task(notifier.feed_watchdog(lambda: coordinator.is_alive), name="watchdog")
                async with announced(overview.listen, coordinator.box_id):
                    ends = (tasks.create_task(stopping.wait()), tasks.create_task(_until_reload(coordinator)))
                    await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await runner.cleanup()
        raise _StoppedError


async def _until_reload(coordinator: Coordinator) -> None:
    """A reload closes the gateways, so it waits a while for the requests in them."""
    await coordinator.reloader.until_asked()
    with suppress(TimeoutError):
        async with asyncio.timeout(_DRAIN_PATIENCE_S):
            await asyncio.sleep(_DRAIN_LOOK_S)
            while any(each.gateway and each.activity.in_flight for each in coordinator.watch.services.values()):
                await asyncio.sleep(_DRAIN_LOOK_S)
    coordinator.reloader.switch()


def _log_start(coordinator: Coordinator, state: StateDir, address: str | None) -> None:
    ledger = coordinator.ledger()
    sizes = (format_size(ledger.grantable_bytes(HOST)), format_size(ledger.pools[HOST].total_bytes))
    _log.info("ready on %s: %s of %s is grantable", " and ".join(filter(None, [str(state.socket), address])), *sizes)
