"""What starting each service that is not loaded would displace. It asks the planner, and starts nothing."""

import asyncio
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from hostd import replies
from hostd.core.claims import Grant
from hostd.core.ledger import Ledger
from hostd.core.reasons import Evicting, WaitsForIdle, WaitsForTurn
from hostd.daemon.services.means import Means
from hostd.daemon.services.standings import start_peaks
from hostd.daemon.services.start_sizes import sized_start, waiter_for, with_command, with_share
from hostd.planner.admit.plan import plan
from hostd.planner.snapshot import Snapshot
from hostd.planner.waiter import Start
from hostd.servers.model_sizes import ServedModel
from hostd.servers.record import StartRecord
from hostd.servers.server import ServiceError
from hostd.servers.service import Service

_LOOK_UP_PATIENCE_S = 5.0
_LOOK_AGAIN_S = 30.0  # after a look-up that failed


@dataclass(frozen=True)
class _LookUp:
    """What a service's launcher and its model's files said."""

    command: tuple[str, ...] = ()
    model: ServedModel | None = None
    problem: str | None = None

    def estimate_bytes(self, name: str, ledger: Ledger) -> int | None:
        return self.model.size_bytes(ledger, name) if self.model else None


class StartPreview:
    """The page asks often, and a look-up may run Docker or spin up a NAS. So one is kept until the next start."""

    def __init__(self, means: Means) -> None:
        self._means = means
        self._found = _LookUp()
        self._found_after: StartRecord | None = None
        self._good_until = -math.inf

    @property
    def applies(self) -> bool:
        """Whether its owner could start or wake it now."""
        service = self._means.service
        verb = {"down": "start", "asleep": "wake"}.get(service.state(self._means.clock.monotonic()))
        return verb in service.actions and not service.is_changing

    async def look_up(self) -> None:
        last_start, clock = self._means.service.record.last_start, self._means.clock
        if last_start == self._found_after and clock.monotonic() < self._good_until:
            return
        try:
            self._found = await asyncio.wait_for(self._read(), _LOOK_UP_PATIENCE_S)
        except (ServiceError, TimeoutError) as error:
            self._found = _LookUp(problem=str(error) or "its launcher or its model's files do not answer")
        self._found_after = last_start
        self._good_until = clock.monotonic() + _LOOK_AGAIN_S if self._found.problem else math.inf

    def judge(self, snapshot: Snapshot) -> replies.ServiceFit:
        """Call after `look_up`."""
        try:
            service, start = self._sized(snapshot.ledger)
        except ServiceError as error:
            return _fit(self._means.name, "unknown", f"cannot start: {error}")
        standing = replace(snapshot.services[service.name], start_peak=start_peaks(service, snapshot.ledger))
        fit = _ask_planner(start, replace(snapshot, services={**snapshot.services, service.name: standing}))
        return fit | {"size_bytes": start.size[service.homes(snapshot.ledger.pools)[0].name] or None}

    async def _read(self) -> _LookUp:
        means = self._means
        command = await means.operator.check_start() if "start" in means.service.actions else ()
        return _LookUp(command, await means.model.find_for(self._launched_by(command)))

    def _launched_by(self, command: tuple[str, ...]) -> Service:
        """Return the service as its start would find it, once that had read its command."""
        service = self._means.service
        return replace(service, command=command, record=with_command(service, command)) if self._is_down else service

    @property
    def _is_down(self) -> bool:
        return self._means.service.health.state(self._means.clock.monotonic()) == "down"

    def _sized(self, ledger: Ledger) -> tuple[Service, Start]:
        if self._found.problem:
            raise ServiceError(self._found.problem)
        service, estimate = (
            self._launched_by(self._found.command),
            partial(self._found.estimate_bytes, self._means.name),
        )
        service = replace(service, record=with_share(service, estimate, ledger))
        return service, sized_start(service, estimate, ledger, is_down=self._is_down)


async def preview_all(previews: Collection[StartPreview], snapshot: Callable[[], Snapshot]) -> list[replies.ServiceFit]:
    """Each is judged by itself, as if no other were started."""
    asked = [each for each in previews if each.applies]
    await asyncio.gather(*(each.look_up() for each in asked))
    taken = snapshot()
    return [each.judge(taken) for each in asked if each.applies]


def _ask_planner(start: Start, snapshot: Snapshot) -> replies.ServiceFit:
    waiter = waiter_for(start, snapshot.now)
    decided = plan(snapshot, explain=[waiter])
    decision = decided.decisions[waiter.key]
    if isinstance(decision, Grant | Evicting):
        return _fit(start.service, "now", "fits now")
    leaving = [name for name, each in decided.depart.items() if each.waiter_key == waiter.key]
    in_time = decision.services if isinstance(decision, WaitsForTurn | WaitsForIdle) else ()
    jobs = {lease.job_id: lease.name for lease in snapshot.ledger.leases.values()}
    return _fit(start.service, "never" if waiter.key in decided.refused else "later", str(decision)) | {
        "reason": decision.describe(),
        "displaces": [
            replies.Displaced(service=name, is_at_once=name in leaving) for name in dict.fromkeys([*leaving, *in_time])
        ],
        "interrupts": [
            replies.Interrupted(job_id=job_id, name=jobs[job_id])
            for job_id, each in decided.interrupt.items()
            if each.waiter_key == waiter.key
        ],
    }


def _fit(name: str, verdict: replies.Verdict, message: str) -> replies.ServiceFit:
    return replies.ServiceFit(
        service=name, verdict=verdict, message=message, size_bytes=None, reason=None, displaces=[], interrupts=[]
    )
