"""`hostd serve`: building the daemon's parts from a config, handing each what it uses, and running them."""

import asyncio
import gc
import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, closing, suppress
from functools import partial

from aiohttp import web

from hostd._paths import StateDir
from hostd.api.announce import announced
from hostd.api.application import application
from hostd.api.controls import ControlRoutes
from hostd.api.counters import Counters
from hostd.api.gateway.gateway import Facilities
from hostd.api.gateway.listening import gateways
from hostd.api.history import BoxHistory
from hostd.api.job_views import JobViews
from hostd.api.jobs import JobRoutes
from hostd.api.leases import LeaseRoutes
from hostd.api.listeners import Listeners
from hostd.api.models import ModelRoutes
from hostd.api.news import relay
from hostd.api.notices import NoticeRoutes
from hostd.api.other_work import OtherWork
from hostd.api.overview import OverviewRoutes
from hostd.api.page import PageRoutes
from hostd.api.planning import PlanningRoutes
from hostd.api.ports import SHUTDOWN_GRACE_S, OwnSocket, open_port
from hostd.api.presets import PresetRoutes
from hostd.api.problems import is_worth_logging
from hostd.api.route import Route
from hostd.api.service_fits import ServiceFitRoutes
from hostd.api.sign_in import SignInRoutes
from hostd.api.status import StatusReport
from hostd.api.status_feed import StatusFeed
from hostd.api.steering import SteeringRoutes
from hostd.api.token_table import TokenTable
from hostd.api.tokens import TokenRoutes
from hostd.api.waking import WakeRoutes
from hostd.config import Config
from hostd.core.claims import HOST
from hostd.core.ledger import Ledger
from hostd.core.units import format_size
from hostd.daemon.admission.day_planner import DayPlanner
from hostd.daemon.admission.evictions import Evictions
from hostd.daemon.admission.pause import Pause
from hostd.daemon.admission.queue import Queue
from hostd.daemon.admission.scheduler import Scheduler
from hostd.daemon.admission.snapshots import Snapshots
from hostd.daemon.admission.wait_reasons import WaitReasons
from hostd.daemon.black_box.recorder import Recorder
from hostd.daemon.black_box.tape import Tape
from hostd.daemon.database import DamagedDatabaseError, OwnStore
from hostd.daemon.events import Events
from hostd.daemon.faults import Duty, Faults, Tasks
from hostd.daemon.guard.guard import Guard, Remedies
from hostd.daemon.guard.lookout import Lookout
from hostd.daemon.jobs.changes import JobChanges
from hostd.daemon.jobs.dependencies import Dependencies
from hostd.daemon.jobs.dispatcher import Dispatcher
from hostd.daemon.jobs.forecasts import Forecasts
from hostd.daemon.jobs.housekeeping import Housekeeping
from hostd.daemon.jobs.intake import Intake
from hostd.daemon.jobs.loads import JobLoads
from hostd.daemon.jobs.presets import Presets
from hostd.daemon.jobs.shutdown import stop_jobs
from hostd.daemon.jobs.spooled import take_in_spooled
from hostd.daemon.jobs.supervisor import Supervisor
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.jobs.wrappers import Wrappers
from hostd.daemon.leases.controller import LeaseController
from hostd.daemon.leases.table import LeaseTable
from hostd.daemon.monitor.monitor import Monitor
from hostd.daemon.monitor.reading import Subjects
from hostd.daemon.notices.notices import Notices
from hostd.daemon.reloading import Reloader
from hostd.daemon.services.backends import ServiceBackends
from hostd.daemon.services.model import weigh_running
from hostd.daemon.services.registry import ServiceRegistry
from hostd.daemon.services.standings import Standings
from hostd.daemon.services.table import ServiceTable
from hostd.daemon.services.use_history import UseHistory
from hostd.daemon.shutdown import Shutdown
from hostd.daemon.state_dir import Ownership
from hostd.daemon.state_keeper import StateKeeper
from hostd.daemon.systemd import Notifier
from hostd.errors import HostdError
from hostd.jobs.kind import Context
from hostd.machine import prctl
from hostd.machine.meminfo import read_meminfo
from hostd.models.readahead.storage import Storage
from hostd.runner.folder import write_whole
from hostd.runner.spawn import allow_many_files
from hostd.runner.spool import Spool
from hostd.servers.sighting import Sighting
from hostd.servers.watch import ServerWatch
from hostd.store.requests import RequestTimes

_log = logging.getLogger(__name__)

_FIRST_POLLS_PATIENCE_S = 0.5
_ENGINE_PATIENCE_S = 10.0
_GPU_HIDDEN_AFTER_S = 5.0
_DRAIN_PATIENCE_S = 45.0
_DRAIN_LOOK_S = 0.05
_STATE_LOOK_S = 1.0


class _StoppedError(Exception):
    """Ends the task group, and with it every task."""


def serve(read_config: Callable[[], Config], state: StateDir) -> None:
    """Run until SIGTERM or SIGINT. Jobs carry on, and the next daemon picks them up, unless the box stops too."""
    reloader = Reloader(read_config)
    prctl.set_name("hostd")
    allow_many_files()
    logging.getLogger("aiohttp.server").addFilter(is_worth_logging)
    try:
        with (
            closing(Ownership(state)) as ownership,
            closing(OwnStore(state.database)) as store,
            closing(OwnSocket(state.socket)) as own_socket,
        ):
            keeper = StateKeeper(state, ownership, store, time)
            asyncio.run(_serve_each_config(reloader, state, store, keeper, own_socket))
    except DamagedDatabaseError as error:
        _log.error("%s", error)
        raise SystemExit(os.EX_DATAERR) from None  # after which the unit does not start it again
    _log.info("stopped")


async def _serve_each_config(
    reloader: Reloader, state: StateDir, store: OwnStore, keeper: StateKeeper, own_socket: OwnSocket
) -> None:
    async def reload() -> None:
        with suppress(HostdError):  # the log and the status have it
            await reloader.ask(store)

    notifier, loop = Notifier(), asyncio.get_running_loop()
    shutdown, faults, lookout = Shutdown(notifier), Faults(), Lookout(_available_bytes, time)
    lookout.start()
    loop.set_exception_handler(faults.note_stray)
    loop.add_signal_handler(signal.SIGHUP, lambda: loop.create_task(reload(), name="reload"))
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, shutdown.stop_daemon)
    while await shutdown.may_serve(lambda: stop_jobs(store, reloader.config.stop_timeout)):
        gc.collect()  # the last config's parts refer to each other, and hold a copy of the whole queue
        try:
            async with AsyncExitStack() as closers, Tasks(faults) as tasks:
                tasks.create_task(faults.keep_running("listening for a shutdown", shutdown.listen))
                await _Daemon(reloader, state, store, keeper, faults, lookout, tasks, closers).serve(
                    own_socket, notifier, shutdown.stopping
                )
                raise _StoppedError
        except ExceptionGroup as ended:
            error = next((each for each in ended.exceptions if not isinstance(each, _StoppedError)), None)
            if error and not reloader.fall_back(error):
                raise error from error.__cause__
    notifier.send("STOPPING=1")


class _Daemon:
    """The parts for one config. Nothing else holds them all."""

    def __init__(
        self,
        reloader: Reloader,
        state: StateDir,
        store: OwnStore,
        keeper: StateKeeper,
        faults: Faults,
        lookout: Lookout,
        tasks: Tasks,
        closers: AsyncExitStack,
    ) -> None:
        self.reloader, self.state, self.store, self.tasks = reloader, state, store, tasks
        self.keeper, self.faults, self.closers = keeper, faults, closers
        self.config = config = reloader.config
        self.events = events = Events(faults)
        self.queue = queue = Queue(events, faults)
        self.pause = Pause(store, queue.wake)
        self.listeners = Listeners(config.limits.listeners)
        self.use = UseHistory(config.services, RequestTimes(store), time)
        self.forecasts = Forecasts(store)
        self.storage = storage = Storage(config.storage, state, tasks, self._ledger)

        # The tables, and the readings that are set against them.
        self.watch = watch = ServerWatch(config, time, queue.wake, self.use.activity_of, self._weigh)
        closers.push_async_callback(watch.close)
        self.leases = leases = LeaseTable(store, events, time)
        self.jobs = jobs = JobTable(state, store, leases, events, time)
        self.services = services = ServiceTable(config.services, watch.servers, store, queue, events, time)
        is_urgent = partial(_is_round_urgent, queue, services, lookout)
        monitor = Monitor(
            config, leases, services, watch, self._subjects, lambda: storage.readahead_bytes, is_urgent, faults, time
        )
        self.monitor = closers.enter_context(closing(monitor))
        recorder = Recorder(Tape(state.black_box), store, monitor, queue.until_decided, read_meminfo, events, time)
        self.recorder = closers.enter_context(closing(recorder))

        # Those that put waiters in the queue, and act on the answers.
        self.lease_controller = LeaseController(leases, queue, monitor, config.limits.leases, tasks, faults, time)
        self.registry = ServiceRegistry(config, state, services, watch, storage, queue, monitor.ledger, faults, time)
        self.backends = ServiceBackends(services, self.registry, watch, monitor.ledger, time)
        wrappers = closers.enter_context(closing(Wrappers()))
        loads = JobLoads(storage, jobs, leases, watch, wrappers)
        self.supervisor = supervisor = Supervisor(state, jobs, leases, loads, wrappers, tasks, self._context, faults)
        self.intake = Intake(jobs, leases, supervisor, self.forecasts, self._context, time)
        self.presets = Presets(config, state, jobs, self.intake)
        dependencies = Dependencies(jobs, self.intake, tasks)
        self.dispatcher = Dispatcher(
            jobs, leases, queue, supervisor, dependencies, self.backends, monitor, self._context, faults
        )

        # Those that decide.
        remedies = Remedies(
            evict=lambda: tasks.create_task(storage.relieve(), name="relieve"),
            idle_services=self._idle_services,
            release=self.registry.release_for_guard,
            job_killers=supervisor.killers,
            note_killed_job=supervisor.note_killed,
            service_killers=self.registry.killers,
            note_killed_service=self.registry.note_runaway,
        )
        self.guard = Guard(
            config.guard, lookout, store, events, remedies, monitor.ledger, monitor.glance_at, faults, time
        )
        self.standings = Standings(services, self.use, time)
        self.day_planner = DayPlanner(events, queue.wake, time)
        evictions = Evictions(storage, jobs, tasks, queue.wake)
        self.snapshots: Snapshots = Snapshots(
            monitor,
            queue,
            jobs,
            self.standings,
            self.day_planner,
            self.pause,
            evictions,
            lambda: lookout.alarm,
            time,
            faults,
        )
        self.reasons = WaitReasons(queue, self.snapshots.take, events, faults)
        self.scheduler = Scheduler(
            monitor,
            self._review,
            self.snapshots.take,
            queue,
            self.registry,
            self.dispatcher.interrupt,
            evictions,
            self.day_planner,
            self.listeners.are_there,
            faults,
            time,
        )
        self.notices = Notices(config.notify, events, jobs, self.day_planner, services.configured, store, faults, time)
        events.round.subscribe(lambda _: self.guard.brief())
        events.job.subscribe(self.dispatcher.note)
        events.job.subscribe(self.backends.note)
        events.lease_ended.subscribe(lambda _: queue.wake())
        events.lease_ended.subscribe(lambda lease: queue.detach_from(lease.id))
        events.round.subscribe(lambda _: storage.steer())

    async def serve(self, own_socket: OwnSocket, notifier: Notifier, stopping: asyncio.Event) -> None:
        """Return when it is time to stop or to reload."""
        with suppress(OSError):  # a full disk is no reason to leave running jobs unguarded
            write_whole(self.state.ffmpeg_name, self.config.ffmpeg, survives_power_cut=False)
        tokens = TokenTable(self.state, self.store)
        status = StatusReport(
            self.monitor,
            self.services,
            self.jobs,
            self.pause,
            self.guard,
            self.reloader,
            self.store,
            self.faults,
            self.keeper,
            self.recorder,
        )
        feed = StatusFeed(self.listeners, status.read)
        history = BoxHistory(self.store, self.monitor.ledger, lambda: self.services.swaps, time)
        routes = self._routes(status, feed, history, tokens)  # first, to count the jobs that ended with no daemon
        await self._catch_up()
        # A caller that hangs up stops waiting for its lease.
        runner = web.AppRunner(
            application(routes, tokens), access_log=None, handler_cancellation=True, shutdown_timeout=SHUTDOWN_GRACE_S
        )
        await runner.setup()
        facilities = Facilities(
            self.jobs, self.intake, self.supervisor, self.queue, self.monitor.ledger, self.watch.api_of
        )
        try:
            async with gateways(self.config, self.registry.controllers.values(), tokens, facilities) as status.gateway:
                if self.config.listen:
                    status.listen = await open_port(runner, self.config.listen, "listen")
                with self.faults.contain("reading the black box"):
                    self.recorder.begin()
                await own_socket.serve(runner)
                self.reloader.note_start()
                duties: dict[str, Duty] = {
                    "the scheduler": self.scheduler.run,
                    "running the services": self.registry.run,
                    "planning the day": self.day_planner.run,
                    "publishing why jobs wait": self.reasons.keep_publishing,
                    "keeping the schedules": self.presets.keep_schedules,
                    "housekeeping": Housekeeping(self.config.limits, self.state, self.store, self.jobs).run,
                    "the status feed": feed.run,
                    "sampling memory": history.run,
                    "the black box": self.recorder.run,
                    "keeping the state folder": partial(self._keep_state, own_socket, runner),
                    "feeding the watchdog": partial(notifier.feed_watchdog, self.scheduler.is_alive),
                    **self.notices.duties(),
                }
                # Only now that every port is open, so that a config that cannot start changes nothing.
                for name, duty in duties.items():
                    self.tasks.create_task(self.faults.keep_running(name, duty), name=name)
                self._log_start(status.listen)
                notifier.send("READY=1")
                async with announced(status.listen, status.box_id):
                    ends: dict[str, Duty] = {"awaiting a stop": stopping.wait, "awaiting a reload": self._until_reload}
                    waits = [self.tasks.create_task(self.faults.keep_running(*each)) for each in ends.items()]
                    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await runner.cleanup()

    def _routes(self, status: StatusReport, feed: StatusFeed, history: BoxHistory, tokens: TokenTable) -> list[Route]:
        jobs, queue, ledger, listeners = self.jobs, self.queue, self.monitor.ledger, self.listeners
        job_views, counters = JobViews(jobs, queue, self.reasons, self.day_planner), Counters(self.events)
        other_work = OtherWork(
            self.services, self.registry, self.lease_controller, self.reasons, self.day_planner, ledger
        )
        relay(self.events, listeners, jobs, job_views, ledger)
        return [
            *OverviewRoutes(
                status, feed, history, counters, listeners, jobs, job_views, queue, self.watch, self.scheduler.is_alive
            ).routes(),
            *LeaseRoutes(self.lease_controller, self.leases, ledger).routes(),
            *JobRoutes(
                jobs, job_views, self.intake, self.presets, self.dispatcher, self.supervisor, listeners
            ).routes(),
            *SteeringRoutes(JobChanges(jobs, self._context), self.supervisor, job_views).routes(),
            *PlanningRoutes(
                jobs,
                job_views,
                self.intake,
                queue,
                self.day_planner,
                self.standings,
                self.use.times,
                ledger,
                other_work,
            ).routes(),
            *ModelRoutes(self.storage, queue, self.snapshots.take, self.leases, self.state).routes(),
            *ControlRoutes(
                self.pause, self.lease_controller, self.guard, self.registry, queue, ledger, self.reloader, self.store
            ).routes(),
            *WakeRoutes(self.registry, jobs, queue, self.snapshots.take).routes(),
            *ServiceFitRoutes(self.registry.previews, self.snapshots.take).routes(),
            *PresetRoutes(self.presets).routes(),
            *NoticeRoutes(self.notices).routes(),
            *TokenRoutes(tokens).routes(),
            *SignInRoutes(tokens).routes(),
            *PageRoutes().routes(),
        ]

    async def _catch_up(self) -> None:
        """Re-attach to all that outlived the last daemon, and find the servers, before admitting anything."""
        for job in list(self.jobs.unfinished.values()):
            self.dispatcher.note(job)
            with self.faults.contain(f"finding the service of job {job.id}"):
                self.backends.note(job)
        self.lease_controller.recover()
        self.closers.callback(self.guard.listen())
        self.supervisor.recover()
        await self.monitor.read()
        if self.monitor.reading.containers:  # or a service in one would look as if it were down, and be started again
            with suppress(TimeoutError):
                await asyncio.wait_for(self.watch.directory.settled(), _ENGINE_PATIENCE_S)
            await self.monitor.read()
        with suppress(TimeoutError):  # or a server that is long since ready would look as if it were starting
            await asyncio.wait_for(self.watch.refresh(), _FIRST_POLLS_PATIENCE_S)

    def _review(self) -> None:
        """Bring each part up to date with a new reading, before the snapshot is taken."""
        with self.faults.contain("writing what the disk had refused"):
            self.jobs.catch_up()
        with self.faults.contain("reading the spool"):
            take_in_spooled(Spool(self.state.spool), self.jobs, time, self.faults)
        self.registry.review(self.monitor.reading.is_fresh)
        with self.faults.contain("reviewing the queued jobs"):
            self.dispatcher.review()
        with self.faults.contain("enforcing the jobs' timeouts"):
            self.supervisor.stop_overdue()
        ledger = self.monitor.ledger()
        with self.faults.contain("measuring the jobs' peaks"):
            self.jobs.note_use(ledger, is_gpu_hidden=self.monitor.reading.gpus.is_hidden_for(_GPU_HIDDEN_AFTER_S))
        self.monitor.late_memory.review(ledger)

    async def _keep_state(self, own_socket: OwnSocket, runner: web.AppRunner) -> None:
        while True:
            await asyncio.sleep(_STATE_LOOK_S)
            self.keeper.mend(self.jobs.folder(job.id) for job in self.jobs.running)
            if not own_socket.is_in_place:
                await own_socket.serve(runner)
                _log.warning("%s was deleted or replaced, and has been bound again", self.state.socket)

    async def _until_reload(self) -> None:
        """A reload closes the gateways, so it waits a while for the requests in them."""
        await self.reloader.until_asked()
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_PATIENCE_S):
                await asyncio.sleep(_DRAIN_LOOK_S)
                while any(each.gateway and each.activity.in_flight for each in self.services.configured()):
                    await asyncio.sleep(_DRAIN_LOOK_S)
        self.reloader.switch()

    def _log_start(self, address: str | None) -> None:
        ledger, addresses = self.monitor.ledger(), " and ".join(filter(None, [str(self.state.socket), address]))
        sizes = (format_size(ledger.grantable_bytes(HOST)), format_size(ledger.pools[HOST].total_bytes))
        _log.info("ready on %s: %s of %s is grantable", addresses, *sizes)

    def _ledger(self) -> Ledger:
        return self.monitor.ledger()

    def _idle_services(self) -> dict[str, int]:
        snapshot = self.snapshots.take()
        return {
            each.name: each.frees[HOST] for each in snapshot.lendable if each.frees[HOST] and each.may_go(snapshot.now)
        }

    def _subjects(self) -> Subjects:
        leases, applicants = dict(self.leases.open), dict(self.lease_controller.applicants)
        containers = dict(self.watch.directory.by_id)
        return Subjects(leases, applicants, self.watch.whereabouts(), self.queue.caller_pids(), containers)

    async def _weigh(self, sighting: Sighting) -> int | None:
        return await weigh_running(self.storage, sighting, self.monitor.ledger())

    def _context(self) -> Context:
        return Context(self.config, self.monitor.ledger(), self.forecasts, self.storage.find, self.backends)


def _is_round_urgent(queue: Queue, services: ServiceTable, lookout: Lookout) -> bool:
    """The guard hears of a start only at the end of a round."""
    return queue.is_answer_due or bool(services.growing() or lookout.alarm)


def _available_bytes() -> int:
    meminfo = read_meminfo()
    return meminfo.free_bytes if meminfo.available_bytes is None else meminfo.available_bytes
