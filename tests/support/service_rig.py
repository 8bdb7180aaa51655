"""Services' real table, controllers, queue and planner, around servers that exist only on a fake clock."""

import asyncio
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace

from hostd.config.services import ServiceConfig
from hostd.core.claims import HOST, Claim, Rank
from hostd.core.leases import Lease, ProcessId, Usage
from hostd.core.units import GIB
from hostd.daemon.admission.queue import Queue
from hostd.daemon.events import Events
from hostd.daemon.monitor.monitor import read_past_growth
from hostd.daemon.services.controller import ServiceController
from hostd.daemon.services.means import Means
from hostd.daemon.services.patience import Patience
from hostd.daemon.services.standings import Standings
from hostd.daemon.services.table import ServiceTable
from hostd.daemon.services.use_history import UseHistory
from hostd.machine.processes import Process
from hostd.planner.admit.plan import plan
from hostd.planner.forecast.durations import Forecast
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Waiter
from hostd.servers.health import Health
from hostd.servers.protocol import Launch, Observation
from hostd.servers.record import Rest, StartRecord
from hostd.servers.server import ServiceError
from hostd.servers.service import Measured, Observed
from hostd.servers.sighting import Sighting
from hostd.store.requests import RequestTimes
from tests.support.fake_clock import Clock
from tests.support.world import World, host

READING_S = 0.01


class FakeServer:
    """Stands in for the operator and the model's files. `failing` names the steps that fail."""

    load, evicted_bytes, answers = None, 0, True

    def __init__(self, name, gib, start_s=600, is_up=True, **config):
        self.name, self.gib, self.start_s, self.is_up = name, gib, start_s, is_up
        entry = {"kind": "llamacpp", "url": "http://127.0.0.1:1", "command": ["x"], "memory": gib * GIB}
        self.config = ServiceConfig(**entry | config)
        self.journal, self.failing = [], set()
        self.read_gib = gib * is_up  # what it held when the latest reading began
        self.late_s, self.freed_at = 0, 0  # its memory shows as free only this long after it has stopped
        self.observed, self.activity, self.until_seen = {}, None, None  # the rig sets these

    def show(self):
        """Take the place of a reading and a poll."""
        now, health, measured = Clock().monotonic(), Health(1200), None
        if self.is_up:
            top = Process(ProcessId("", len(self.times_of("start")), 0), 0, ())
            health = health.seeing(top.id, 0, now)
            health = health.hearing(Observation(), now) if self.answers else health
            measured = Measured(Sighting(self.config.kind, top, frozenset(), Launch()), Usage(host(self.read_gib)))
        self.observed[self.name] = Observed(
            self.name, self.config.kind, health, self.activity, self.config, measured=measured
        )

    def times_of(self, step):
        return [at for each, at in self.journal if each == step]

    async def is_down(self):
        return not self.is_up

    async def is_busy(self):
        return bool(self.observed[self.name].activity.in_flight)

    async def check_start(self):
        return ()

    async def check_stop(self):
        pass

    async def prepare_rest(self, by):
        await self._step("check", 1)
        return Rest(by, Clock().time(), self.observed[self.name].held)

    async def release(self, by):
        await self._step("release", 5)
        self.freed_at = Clock().monotonic() + self.late_s
        self.is_up = False
        await self.until_seen()

    async def restore(self, rest, share):
        began = Clock().time()
        await self._step("start", 1 if self.is_up or "start" in self.failing else self.start_s)
        self.is_up = True
        self.show()
        return StartRecord(began, Clock().time() - began), None

    def target(self):
        return self

    async def kill(self):
        self.journal.append(("kill", Clock().monotonic()))
        self.is_up = False

    async def how_it_ended(self):
        return "its command exited with code 1"

    async def clear_away(self):
        self.is_up = False
        await self.until_seen()

    async def check(self):
        if "model" in self.failing:
            raise ServiceError("its mount does not answer")

    def estimate_bytes(self, ledger):
        return None

    def loading(self, box):
        return nullcontext()

    async def _step(self, step, duration_s):
        self.journal.append((step, Clock().monotonic()))
        await asyncio.sleep(duration_s)
        if step in self.failing:
            raise ServiceError(f"its {step} failed")


class ServiceRig:
    """The box has 100 GiB, of which the floor is 10."""

    def __init__(self, store, *servers):
        self.world, self.observed, events = World(), {}, Events()
        self.servers = {server.name: server for server in servers}
        self.queue, self.reading_s = Queue(events), READING_S
        self.is_stuck = False  # then the servers keep the sizes that were last read, as behind a dead NAS
        history = UseHistory(self.servers, RequestTimes(store), Clock())
        for server in servers:
            server.observed, server.activity = self.observed, history.activity_of(server.name)
            server.until_seen = self.queue.until_decided
            server.show()
        self.table = ServiceTable(self.servers, self.observed, store, self.queue, events, Clock())
        self.standings = Standings(self.table, history, Clock())
        means = (Means(each.name, self.table, each, each, self.queue, self.ledger, Clock()) for each in servers)
        self.controllers = {each.name: ServiceController(each) for each in means}

    def ledger(self):
        pools, now = self.world.ledger.pools, Clock().monotonic()
        holdings = filter(None, (service.holding(pools, now) for service in self.table.all()))
        self.world.services = {each.name: each for each in holdings}
        late_bytes = sum(each.gib * GIB for each in self.servers.values() if now < each.freed_at)
        ledger = self.world.ledger
        pool = replace(ledger.pools[HOST], available_bytes=ledger.pools[HOST].available_bytes - late_bytes)
        return replace(ledger, pools={HOST: pool})

    def snapshot(self):
        ledger, now = self.ledger(), Clock().time()
        lenders = self.standings.lenders(ledger, is_any_waiting=bool(self.queue))
        return Snapshot(
            ledger, self.queue.line(None, now), now, lenders=lenders, services=self.standings.services(ledger, lenders)
        )

    @asynccontextmanager
    async def running(self):
        async with asyncio.TaskGroup() as tasks:
            duties = [self._keep_deciding(), *(each.run() for each in self.controllers.values())]
            running = list(map(tasks.create_task, duties))
            yield self
            for task in running:
                task.cancel()

    def call(self, name):
        """Return the task of a request that waits for the service."""
        controller = self.controllers[name]
        return asyncio.create_task(controller.call(lambda service: service.is_awake(Clock().monotonic())))

    async def request(self, name, duration_s=1):
        """Ask as a gateway does. Return how long it waited, or the service as it was when the caller gave up."""
        controller, asked_at = self.controllers[name], Clock().monotonic()
        patience = Patience(controller.config.max_wait, Clock())
        service = await controller.call(lambda each: each.is_awake(Clock().monotonic()) or patience.has_run_out(each))
        if not service.is_awake(Clock().monotonic()):
            return service
        waited_s = Clock().monotonic() - asked_at
        with service.activity.working(is_use=True):
            await asyncio.sleep(duration_s)
            assert self.servers[name].is_up, "its request was cut"
        return waited_s

    def submit(self, name, gib, duration_s):
        """Return the task of a job whose length is known. It gives the time of the job's start."""

        async def run():
            rank = Rank(5, Clock().time())
            waiter = Waiter(name, name, Claim(gib * GIB), rank, is_job=True, forecast=Forecast(duration_s, spread=0))

            def start(grant):
                self.world.leases[name] = Lease(name, name, grant, rank, Clock().time(), "", job_id=name)

            await self.queue.turn(waiter, start)
            started_at = Clock().monotonic()
            await asyncio.sleep(duration_s)
            self.world.end(name)
            return started_at

        return asyncio.create_task(run())

    async def _read(self):
        held_gib = {server: server.gib * server.is_up for server in self.servers.values()}
        await asyncio.sleep(self.reading_s)
        for server, gib in held_gib.items():
            server.read_gib = server.read_gib if self.is_stuck else gib
            server.show()

    async def _keep_deciding(self):
        while True:
            with self.queue.round():
                await read_past_growth(self._read, self.table)
                for controller in self.controllers.values():
                    controller.review(is_fresh=not self.is_stuck)
                decided = plan(self.snapshot())
                self.queue.carry_out(decided)
                for controller in self.controllers.values():
                    controller.carry_out(decided)
                self.table.publish()
            await self.queue.until_woken(5)
