"""The record of services: each configured one's phase, and what hostd has learned of it."""

import asyncio
import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from hostd.core.clock import Clock
from hostd.core.services import HALTS, IN_QUEUE, TRANSITIONS, Event, Phase
from hostd.core.swaps import Swap
from hostd.daemon.admission.queue import Queue
from hostd.daemon.events import Events
from hostd.machine import procfs
from hostd.planner.clock import DAY_S
from hostd.servers.record import Record
from hostd.servers.service import Observed, Service
from hostd.store.database import Store

_log = logging.getLogger(__name__)

_NOTE, _SWAPS_NOTE = "service ", "swaps"
_SWAPS_KEPT = 500


def start_key(name: str) -> str:
    return f"start {name}"


def load_key(name: str) -> str:
    return f"load {name}"


class ServiceTable:
    """The only writer of services. It adds hostd's own part to what the watch has observed of each."""

    def __init__(
        self,
        configured: Collection[str],
        observed: Mapping[str, Observed],
        store: Store,
        queue: Queue,
        events: Events,
        clock: Clock,
    ) -> None:
        self._observed = observed
        self._store = store
        self._queue = queue
        self._events = events
        self._clock = clock
        self._published: dict[str, tuple[object, ...]] = {}
        self._has_changed = asyncio.Event()
        self.swaps = store.note(_SWAPS_NOTE, list[Swap]) or []
        records, boot_id = store.notes(_NOTE, Record), procfs.boot_id()
        left = {name: each for name, each in records.items() if name not in configured and each.boot_id == boot_id}
        self.left_released = [name for name, each in left.items() if each.rest and each.rest.is_owed]
        self.left_on_demand = [each.wrapper for each in left.values() if each.wrapper and each.was_on_demand]
        first = Record(boot_id, watched_since=clock.time())
        self._own = {name: Service(**vars(observed[name]), record=records.get(name, first)) for name in configured}
        for name, service in self._own.items():
            is_same_boot = service.record.boot_id == boot_id
            with store.together(survives_power_cut=True):
                self.advance(name, Event.RESTARTED if is_same_boot else Event.REBOOTED)
                self.remember(name, boot_id=boot_id)
                if not is_same_boot:
                    self.remember(name, wrapper=None, should_be_up=False)
            if service.phase in HALTS:
                self.note(name, detail=service.record.halted_because, failed_at=clock.monotonic())

    def get(self, name: str) -> Service:
        if name not in self._own:
            return Service(**vars(self._observed[name]))
        reason = self._queue.reason(start_key(name)) or self._queue.reason(load_key(name))
        return replace(self._own[name], **vars(self._observed[name]), reason=reason)

    def all(self) -> list[Service]:
        return list(map(self.get, self._observed))

    def configured(self) -> list[Service]:
        return list(map(self.get, self._own))

    def growing(self) -> set[str]:
        now = self._clock.monotonic()
        return {each.name for each in self.all() if each.is_growing(now)}

    def advance(self, name: str, event: Event) -> bool:
        """Move a service to the phase that `event` leads to. Return whether its present phase heeds that event."""
        earlier = self._own[name].phase
        phase = TRANSITIONS[earlier].get(event)
        if phase is None:
            return False
        if phase is not Phase.STARTING and (earlier is Phase.STARTING or earlier in IN_QUEUE):
            self.note(name, admitted=None)
        if phase in (Phase.WATCHED, Phase.LENT):
            self.note(name, departure=None)
        if phase is not earlier:
            self.remember(name, phase=phase, rest=None if phase is Phase.WATCHED else self._own[name].record.rest)
        return True

    def remember(self, name: str, **changes: Any) -> None:
        """Change the part that outlasts the daemon."""
        self.note(name, record=replace(self._own[name].record, **changes))
        self._store.save_note(_NOTE + name, self._own[name].record)

    def learn(self, name: str, record: Record) -> None:
        """Take in sizes, which move with every reading. They are stored with the next change that matters."""
        is_new_process = record.sized != self._own[name].record.sized
        self._own[name] = replace(self._own[name], record=record)
        if is_new_process:
            self.remember(name)

    def note(self, name: str, **changes: Any) -> None:
        """Change the part that ends with the daemon."""
        if any(getattr(self._own[name], field) != value for field, value in changes.items()):
            self._own[name] = replace(self._own[name], **changes)
            self._queue.wake()
            self.tell_waiters()

    def log_swap(self, swap: Swap) -> None:
        self.swaps = [*(each for each in self.swaps if each.at > swap.at - DAY_S), swap][-_SWAPS_KEPT:]
        self._store.save_note(_SWAPS_NOTE, self.swaps, survives_power_cut=False)
        self._events.swap.publish(swap)

    async def changed(self) -> None:
        """Return after the next change to any service, or the next reading."""
        await self._has_changed.wait()

    def publish(self) -> None:
        """Call after each round, since a service's state also follows from what is seen of it."""
        earlier, self._published = self._published, {}
        for service in self.all():
            state = service.state(self._clock.monotonic())
            told = self._published[service.name] = (state, service.goal, service.is_changing, service.detail)
            if told[:1] != earlier.get(service.name, ())[:1]:
                _log.info("%s is %s", service.name, state)
            if told != earlier.get(service.name):
                self._events.service.publish(service)
        self.tell_waiters()

    def tell_waiters(self) -> None:
        self._has_changed.set()
        self._has_changed.clear()
