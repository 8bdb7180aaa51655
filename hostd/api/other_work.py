"""The part of the plan that is not jobs: plain leases, and services' starts and loads. All share the one queue."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hostd import replies
from hostd.api import views
from hostd.core.ledger import Ledger
from hostd.core.services import IN_QUEUE, Goal, Phase
from hostd.daemon.admission.day_planner import DayPlanner
from hostd.daemon.admission.wait_reasons import WaitReasons
from hostd.daemon.leases.controller import LeaseController
from hostd.daemon.services.registry import ServiceRegistry
from hostd.daemon.services.table import ServiceTable
from hostd.planner.day_plan import Booking
from hostd.servers.service import Service


@dataclass(frozen=True)
class OtherWork:
    _services: ServiceTable
    _registry: ServiceRegistry
    _leases: LeaseController
    _reasons: WaitReasons
    _day_planner: DayPlanner
    _ledger: Callable[[], Ledger]

    def all(self) -> list[replies.PlannedWork]:
        return [*filter(None, map(self._growth_of, self._services.all())), *self._held(), *self._asked_for()]

    def _growth_of(self, service: Service) -> replies.PlannedWork | None:
        """Outside the queue a start may still wait: for its model's mount, say, or between two tries."""
        is_booting = service.state(time.monotonic()) == "starting"  # whoever started it
        is_start = is_booting or service.goal is Goal.UP
        if not (is_start or service.reason or service.admitted is not None):
            return None
        is_waiting = service.phase in (*IN_QUEUE, Phase.BACKING_OFF) if is_start else service.admitted is None
        wait_s = self._registry.controllers[service.name].room_expected_in_s(service) if service.reason else None
        return replies.PlannedWork(
            kind="start" if is_start else "load",
            name=service.name,
            state="queued" if is_waiting else "running",
            memory_bytes=views.service(service, self._ledger())["size_bytes"] if is_start else None,
            gpu_memory_bytes=0,
            start_at=None if wait_s is None else time.time() + wait_s,
            end_at=None,
            reason=service.reason.describe() if service.reason else None,
            detail=service.detail,
        )

    def _held(self) -> Iterator[replies.PlannedWork]:
        bookings = self._day_planner.day.running if self._day_planner.day else {}
        for lease in (views.lease(each, None) for each in self._ledger().leases.values() if each.job_id is None):
            yield replies.PlannedWork(
                kind="lease",
                name=lease["name"],
                state="running",
                memory_bytes=lease["memory_bytes"],
                gpu_memory_bytes=lease["gpu_memory_bytes"],
                start_at=lease["granted_at"],
                end_at=bookings.get(lease["id"], Booking()).end_at,
                reason=None,
                detail=None,
            )

    def _asked_for(self) -> Iterator[replies.PlannedWork]:
        bookings = self._day_planner.day.waiting if self._day_planner.day else {}
        for key, reason in self._reasons.of(self._leases.applications).items():
            application = self._leases.applications[key]
            yield replies.PlannedWork(
                kind="lease",
                name=application.name,
                state="queued",
                memory_bytes=application.claim.memory_bytes,
                gpu_memory_bytes=application.claim.gpu_memory_bytes,
                start_at=bookings.get(key, Booking()).start_at,
                end_at=None,
                reason=reason.describe(),
                detail=None,
            )
