"""Services that do a job's work, and the models that they keep afterwards."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from hostd.core.claims import HOST, Grant, card_pool
from hostd.core.clock import Clock
from hostd.core.jobs import Job, Outcome, State
from hostd.core.leases import Lease, Usage
from hostd.core.ledger import Ledger
from hostd.core.services import Goal, Phase
from hostd.daemon.services.registry import ServiceRegistry
from hostd.daemon.services.table import ServiceTable
from hostd.errors import ConflictError
from hostd.jobs.kind import Backend
from hostd.planner.admit.releases import NOTABLE_FRACTION
from hostd.servers.service import Service
from hostd.servers.watch import ServerWatch

_START_PATIENCE_S = 45.0  # within the time that a client waits for a reply


@dataclass
class ServiceBackends:
    _table: ServiceTable
    _registry: ServiceRegistry
    _watch: ServerWatch
    _ledger: Callable[[], Ledger]
    _clock: Clock
    _working: dict[str, ExitStack] = field(default_factory=dict)  # by job id

    async def reach(self, service: str, *, must_answer: bool) -> Backend:
        if must_answer:
            await self._until_it_answers(service)
        home = self._table.get(service).homes(self._ledger().pools)[0]
        cards = () if home.card is None else (home.card,)
        return Backend(self._watch.api_of(service), cards, self._registry.controllers[service].model.readable)

    def holds_other_models(self, name: str, grant: Grant) -> bool:
        pool = HOST if grant.card is None else card_pool(grant.card)
        return self._table.get(name).loaded[pool] - grant.drawn[pool] > grant.amounts.total() * NOTABLE_FRACTION

    def take_in(self, name: str, lease: Lease) -> Lease:
        """Return a job's lease, with the service's growth as its use. What is loaded already counts as grown."""
        assert lease.baseline
        measured, baseline = self._table.get(name).measured, None
        if measured and measured.usage.is_whole:
            before = Counter(measured.usage.private)
            before.subtract(lease.grant.drawn)  # below zero for mapped files, which are not use
            baseline = replace(lease.baseline, usage=Usage(before, measured.usage.shared_bytes))
        return replace(lease, grant=replace(lease.grant, drawn=Counter()), service=name, baseline=baseline)

    def note(self, job: Job) -> None:
        """Take in a job that has changed."""
        use = job.work.service
        if use is None or use.name not in self._registry.controllers:
            return
        if job.state is not State.RUNNING:
            self._working.pop(job.id, ExitStack()).close()
        elif job.id not in self._working:
            self._working[job.id] = ExitStack()
            self._working[job.id].enter_context(self._table.get(use.name).activity.working(is_use=True))
            self._table.note(use.name, kept_models=frozenset())
            self._table.remember(use.name, has_leftovers=True)
        if job.outcome is Outcome.SUCCEEDED:
            self._table.note(use.name, kept_models=frozenset(use.model_bytes), kept_since=self._clock.monotonic())

    async def _until_it_answers(self, name: str) -> None:
        def is_over(service: Service) -> bool:
            now = self._clock.monotonic()
            can_start = service.phase is Phase.WATCHED and "start" in service.actions and service.failed_at is None
            is_coming = (
                can_start or service.goal in (Goal.UP, Goal.LENT, Goal.ASLEEP) or service.state(now) == "starting"
            )
            return service.health.observation is not None or now >= give_up_at or not is_coming

        give_up_at = self._clock.monotonic() + _START_PATIENCE_S
        await self._watch.ask(name)
        service = await self._registry.controllers[name].call(is_over)
        if service.health.observation is None:
            state, why = service.state(self._clock.monotonic()), service.detail or service.reason
            raise ConflictError(
                f"{name} is {state}, so cannot say how large the models are; {why or 'try again once it is ready'}"
            )
