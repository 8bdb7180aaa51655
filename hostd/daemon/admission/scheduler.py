"""The one task that grants claims: read the box, balance the ledger, plan, act.

A claim is decided only on a reading that began after the claim arrived, and nothing is awaited between balancing the
ledger and acting on the plan. So no memory is granted twice. Claims that arrive together share one reading.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from hostd._paths import StateDir
from hostd.core.claims import HOST, Grant
from hostd.core.ledger import Ledger
from hostd.daemon.admission.day_planner import Agenda
from hostd.daemon.admission.pause import Pause
from hostd.daemon.events import Events
from hostd.daemon.guard import Guard
from hostd.daemon.jobs.dependencies import Dependencies
from hostd.daemon.jobs.dispatcher import JobDesk
from hostd.daemon.jobs.forecasts import Forecasts
from hostd.daemon.jobs.housekeeping import Housekeeping
from hostd.daemon.jobs.intake import Intake
from hostd.daemon.jobs.loads import LoadDesk
from hostd.daemon.jobs.presets import PresetDesk
from hostd.daemon.jobs.spooled import take_in_spooled
from hostd.daemon.jobs.supervisor import Supervisor
from hostd.daemon.jobs.table import JobBook
from hostd.daemon.leases.controller import LeaseDesk
from hostd.daemon.leases.table import LeaseBook
from hostd.daemon.monitor.ledger import balance
from hostd.daemon.monitor.monitor import Readings
from hostd.daemon.monitor.reading import Reading
from hostd.daemon.reloading import Reloader
from hostd.daemon.service_news import ServiceNews
from hostd.daemon.services.hosting import Hosts
from hostd.daemon.services.lending import Lenders
from hostd.daemon.services.registry import ServiceDesk
from hostd.daemon.shortcut import Shortcut
from hostd.errors import HostdError
from hostd.jobs.kind import Context
from hostd.models.readahead.storage import Storage
from hostd.planner.admit.plan import plan, plan_with_line
from hostd.runner.spool import Spool
from hostd.servers.watch import ServiceWatch
from hostd.store.database import Store

# Nothing announces that a program outside hostd has allocated or freed, so the box is also read on a timer.
_IDLE_READING_GAP_S = 2.0
_FOLLOWED_READING_GAP_S = 1.0
_BUSY_READING_GAP_S = 0.5
_FRESHNESS_PATIENCE_S = 0.12
_DEAD_AFTER_S = 30.0
_GPU_HIDDEN_AFTER_S = 5.0


class Coordinator:
    def __init__(self, reloader: Reloader, state: StateDir, store: Store, tasks: asyncio.TaskGroup) -> None:
        self._woken = asyncio.Event()
        self.reloader = reloader
        self.config = config = reloader.config
        self.state = state
        self.store = store
        self.tasks = tasks
        self.box_id = store.box_id()
        self.pause = Pause(store, self.wake)
        self.events = Events(config.limits.listeners)
        self._shortcut = Shortcut(self.events)
        self.watch = ServiceWatch(config, self.wake)
        self.storage = Storage(config.storage, state, tasks, self.ledger)
        self.leases = LeaseBook(store, self.events, self._woken.set)
        self.jobs = JobBook(state, store, self.leases, self.events)
        self.forecasts = Forecasts(store)

        self.services = ServiceDesk(config, state, store, self.watch, self.storage, self.ledger, self.wake)
        self.hosts = Hosts(self.services.keepers, tasks, self.ledger)
        self.lenders = Lenders(self.services.keepers, self.services.requests)
        self.agenda = Agenda(self.jobs, self.lenders, self.wake)

        self.load_desk = LoadDesk(self.storage, self.jobs, lambda: self.watch.services, tasks, self.wake)
        self.supervisor = Supervisor(
            state, self.jobs, self.leases, self.load_desk, self.hosts.leftovers, tasks, self._context
        )
        self.intake = Intake(self.jobs, self.leases, self.supervisor, self.forecasts, self._context, self.wake)
        self.dependencies = Dependencies(self.jobs, self.intake, tasks, self.wake)
        self.job_desk = JobDesk(
            self.jobs, self.leases, self.supervisor, self.dependencies, self.hosts, self.pause, self._context, self.wake
        )
        self.presets = PresetDesk(config, state, self.jobs, self.intake)
        self.lease_desk = LeaseDesk(self.leases, self.pause, config.limits.leases, tasks, self.ledger, self._woken.set)
        self.guard = Guard(
            config.guard,
            store,
            self.events,
            self.jobs,
            self.supervisor,
            self.storage,
            self.lenders,
            tasks,
            self.ledger,
            self.wake,
        )
        self.has_started = asyncio.Event()
        self.may_act = asyncio.Event()  # once every port is open, so that a config that cannot start changes nothing
        self._spool = Spool(state.spool)
        self._readings = Readings(config, self.leases, self.watch)
        self._next_round_done = asyncio.Event()
        self._last_round_at = time.monotonic()
        self._news = ServiceNews(self.events)

    @property
    def is_alive(self) -> bool:
        return time.monotonic() - self._last_round_at < _DEAD_AFTER_S

    @property
    def reading(self) -> Reading:
        return self._readings.latest

    def wake(self) -> None:
        self._shortcut.close()
        self._woken.set()

    def ledger(self) -> Ledger:
        ledger = balance(self.config, self.reading, self.leases.leases, self.watch.services.values())
        return replace(ledger, readahead_bytes=self.storage.readahead_bytes)

    async def freshen(self, *, with_services: bool = False) -> None:
        """Wait for a new reading and the decisions on it, but never so long that a reply feels slow."""
        round_done = self._next_round_done
        self.wake()
        with suppress(TimeoutError):
            async with asyncio.timeout(_FRESHNESS_PATIENCE_S):
                await round_done.wait()
                if with_services:
                    await self.watch.refresh()

    async def run(self) -> None:
        try:
            await self._catch_up()
            self.has_started.set()
            await self.may_act.wait()
            duties = {
                "guard": self.guard.keep_watch(),
                "services": self.services.run(),
                "agenda": self.agenda.run(),
                "schedules": self.presets.keep_schedules(),
                "housekeeping": Housekeeping(self.config.limits, self.state, self.store, self.jobs).run(),
            }
            for name, duty in duties.items():
                self.tasks.create_task(duty, name=name)
            while True:
                self._woken.clear()
                if self._shortcut.open_for_s and await self._short_round():
                    await self._sleep(self._shortcut.open_for_s)
                    continue
                round_done, self._next_round_done = self._next_round_done, asyncio.Event()
                await self._round()
                round_done.set()
                self.events.stirred.set()
                idle_gap_s = _FOLLOWED_READING_GAP_S if self.events.is_followed else _IDLE_READING_GAP_S
                is_busy = self.leases.leases or self.jobs.unfinished
                await self._sleep(_BUSY_READING_GAP_S if is_busy else idle_gap_s)
        finally:
            self._readings.close()
            await self.watch.close()

    async def _sleep(self, longest_s: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(longest_s):
                await self._woken.wait()

    async def _catch_up(self) -> None:
        """Re-attach to all that outlived the last daemon, and find the servers, before admitting anything."""
        self.lease_desk.recover()
        self.supervisor.recover()
        await self._readings.take(self.lease_desk.applicants())
        with suppress(TimeoutError):  # or a server that is long since ready would look as if it were starting
            await asyncio.wait_for(self.watch.refresh(), _BUSY_READING_GAP_S)

    async def _round(self) -> None:
        desks = (self.services.starts, self.job_desk, self.lease_desk)
        arrived = {waiter.key for desk in desks for waiter in desk.waiters()}
        await self._readings.take(self.lease_desk.applicants())
        self.jobs.catch_up()
        with suppress(HostdError):  # they stay in the spool until the store can take them
            take_in_spooled(self._spool, self.jobs)
        self.services.review()
        self.hosts.review(self.jobs.unfinished.values())
        self.dependencies.review()

        ledger = self.ledger()
        self.jobs.note_use(ledger, is_gpu_hidden=self.reading.gpus.is_hidden_for(_GPU_HIDDEN_AFTER_S))
        self.guard.review(ledger, ledger.pools[HOST].available_bytes)
        waiting = {waiter.key: (waiter, desk) for desk in desks for waiter in desk.waiters() if waiter.key in arrived}
        snapshot = self.agenda.snapshot(ledger, [waiter for waiter, _ in waiting.values()])
        decisions, first_in_line = plan_with_line(snapshot)
        for key, decision in self.load_desk.gate(self.guard.gate(decisions, snapshot), snapshot).items():
            waiter, desk = waiting[key]
            desk.decide(waiter, decision, self.reading)
        if len(self.leases.leases) == len(ledger.leases):  # else another round follows at once, with the grants in it
            self.agenda.review(snapshot)
        self.storage.steer()
        self._news.tell(self.watch.services.values(), ledger)
        self._last_round_at = time.monotonic()
        if not self._woken.is_set() and not any(isinstance(each, Grant) for each in decisions.values()):
            self._shortcut.open(snapshot, first_in_line, _BUSY_READING_GAP_S)

    async def _short_round(self) -> bool:
        """Return whether it did all that there was to do."""
        arrived = {waiter.key for waiter in self.lease_desk.waiters()}
        await self._readings.take(self.lease_desk.applicants())
        ledger = self.ledger()
        self.guard.review(ledger, ledger.pools[HOST].available_bytes)
        applicants = [waiter for waiter in self.lease_desk.waiters() if waiter.key in arrived]
        snapshot = self.agenda.snapshot(ledger, [*self._shortcut.first_in_line, *applicants])
        grants = self._shortcut.grants(self.guard.gate(plan(snapshot), snapshot), applicants)
        for waiter, grant in grants or ():
            self.lease_desk.decide(waiter, grant, self.reading)
        await asyncio.sleep(0)  # the replies go out before the next reading competes with them
        return grants is not None

    def _context(self) -> Context:
        return Context(self.config, self.ledger(), self.forecasts, self.storage.find, self.hosts.find)
