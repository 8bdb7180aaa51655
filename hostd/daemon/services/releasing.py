"""The steps by which a service gives memory up. Only its owner's stop or restart may cut a running request."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from hostd.core.claims import Amounts
from hostd.core.ledger import Ledger
from hostd.core.services import Event, Goal, Phase
from hostd.core.swaps import Cause, Departure, Swap
from hostd.core.units import format_duration
from hostd.daemon.services.means import Means
from hostd.daemon.services.residents import LATE_MEMORY_S
from hostd.planner.admit.releases import NOTABLE_FRACTION
from hostd.planner.clock import DAY_S
from hostd.servers.record import Method, Rest
from hostd.servers.server import ServiceError, poll_until

_log = logging.getLogger(__name__)

_UNLOAD_PATIENCE_S = 10.0
_MOSTLY = 0.75

_Question = Callable[[], Awaitable[bool]]


class Releasing:
    def __init__(self, means: Means) -> None:
        self._means = means
        self._operator = means.operator
        assert means.service.config
        self._drain_timeout_s = means.service.config.drain_timeout

    async def unload(self) -> Event:
        means = self._means
        means.note(kept_models=frozenset())
        await self._unload(self._operator.release("sleep"), means.service.loaded.total() * NOTABLE_FRACTION)
        means.remember(has_leftovers=False)
        return Event.DONE

    async def drop_model(self) -> Event:
        means = self._means
        model = means.service.least_used_model
        if model is None:
            return Event.DONE
        await means.until(lambda: not means.service.activity_of(model).in_flight, self._drain_timeout_s)
        if means.service.activity_of(model).in_flight:
            return Event.DONE  # which lets the requests for its other models through
        before, is_done = means.service, False
        # What one model holds is unknown, so a small part of an even share must do as the sign that it has gone.
        least_freed_bytes = before.loaded.total() * NOTABLE_FRACTION / len(before.observation.models or [model])
        try:
            is_done = await self._unload(self._operator.unload(model), before.loaded.total() - least_freed_bytes)
        finally:  # a plan that sees the memory come back cuts this step short
            freed_bytes = max(0, before.loaded.total() - means.service.loaded.total())
            if is_done or freed_bytes > least_freed_bytes:
                self._log_swap(before.departure, freed_bytes, model)
        return Event.DONE

    async def drain_to_leave(self) -> Event:
        await self._operator.check_stop()
        await self._means.model.check()
        await self._drain_or_give_up(self._is_working)
        self._means.remember(rest=Rest("stop", self._means.clock.time(), self._means.service.held, is_owed=False))
        return Event.LEAVE

    async def check_loan(self) -> Event:
        """A loan does not wait for a request or another service's start. It is called off."""
        if await self._is_in_use():
            return Event.CALLED_OFF
        rest = await self._prepare_rest()
        if await self._is_in_use() or self._is_another_starting():
            return Event.CALLED_OFF
        service = self._means.service
        swaps = [at for at in service.record.swaps if at > rest.since - DAY_S]
        is_for_request = service.departure and service.departure.cause is Cause.REQUEST  # which `max_swaps` leaves out
        self._means.remember(rest=rest, swaps=swaps if is_for_request else [*swaps, rest.since])
        return Event.LEAVE if service.is_on_demand else Event.DONE

    async def drain_to_sleep(self) -> Event:
        # It may have only just grown. A round measures it, and so sets what its wake or its next start will claim.
        await self._means.queue.next_round()
        if self._means.service.is_on_demand:
            return await self.drain_to_leave()
        rest = await self._prepare_rest()
        await self._drain_or_give_up(self._is_in_use)
        self._means.remember(rest=rest)
        return Event.DONE

    async def drain_to_stop(self) -> Event:
        async def is_busy() -> bool:
            if has_requests := await self._is_known_busy():
                self._means.note(detail="waiting for its running requests to end")
            return has_requests

        if not await self._operator.is_down():
            await self._operator.check_stop()
            await self._drain_or_cut(is_busy)
        self._means.note(detail=None)
        return Event.DONE

    async def kill(self) -> Event:
        self._means.note(detail=None)
        if not await self._operator.is_down():
            await self._operator.kill()
        return Event.DONE

    async def drain_to_restart(self) -> Event:
        await self._operator.check_stop()
        await self._drain_or_cut(self._is_working)
        self._means.remember(rest=Rest("stop", self._means.clock.time(), is_owed=False), should_be_up=False)
        return Event.DONE

    async def release(self) -> Event:
        means, before = self._means, self._means.ledger()
        service, by = means.service, self._method()
        is_owed = service.goal is not Goal.STOPPED and service.phase is not Phase.LEAVING
        rest = replace(service.record.rest or Rest(by, means.clock.time()), by=by, is_owed=is_owed)
        means.remember(rest=rest, should_be_up=False)
        await self._operator.release(by)
        is_asleep = means.service.observation.is_asleep
        means.remember(rest=replace(rest, shows_as_asleep=is_asleep, released_at=means.clock.time()))
        means.note(loan_failure=None)
        _log.info("%s was released by %s", means.name, by)
        if service.measured:
            self._log_swap(means.service.departure, (service.held if by == "stop" else service.loaded).total())
        if service.departure and service.measured:
            key, freed = service.departure.waiter_key or "", service.measured.usage.amounts
            await means.until(
                lambda: not means.queue.waiter(key) or _is_back(freed, before, means.ledger()), LATE_MEMORY_S
            )
        return Event.DONE

    async def finish_release(self) -> Event:
        if rest := self._means.service.record.rest:
            with suppress(ServiceError):
                await self._operator.release(rest.by)
        return Event.DONE

    async def _unload(self, unloading: Awaitable[None], most_left_bytes: float) -> bool:
        """Return whether the server did as asked. If not, the wait for its memory is the gap before the next try."""
        is_done = False
        with suppress(TimeoutError):
            async with asyncio.timeout(_UNLOAD_PATIENCE_S):
                try:
                    await unloading
                    is_done = True
                except ServiceError as error:
                    _log.warning("%s: could not unload: %s", self._means.name, error)
                await self._means.until(lambda: self._means.service.loaded.total() <= most_left_bytes)
        return is_done

    def _log_swap(self, departure: Departure | None, freed_bytes: int, model: str | None = None) -> None:
        cause, label = (departure.cause, departure.waiter_label) if departure else (Cause.OWNER, None)
        self._means.table.log_swap(Swap(self._means.clock.time(), self._means.name, model, cause, label, freed_bytes))

    def _method(self) -> Method:
        service = self._means.service
        terms = service.config.loan_terms if service.config else None
        return terms.by if terms and service.goal is not Goal.STOPPED else "stop"

    async def _prepare_rest(self) -> Rest:
        rest = await self._operator.prepare_rest(self._method())
        await self._means.model.check()
        return rest

    async def _is_in_use(self) -> bool:
        is_busy = await self._operator.is_busy()
        if is_busy:
            self._means.service.activity.note_use()
        return is_busy

    async def _is_known_busy(self) -> bool:
        with suppress(ServiceError):  # one that does not answer has no request worth waiting for
            return await self._operator.is_busy()
        return False

    async def _is_working(self) -> bool:
        return bool(await self._is_known_busy() or self._means.service.admitted)

    async def _drain_or_cut(self, is_busy: _Question) -> None:
        if not await self._drain(is_busy):
            _log.warning("%s: %s, so they are cut", self._means.name, self._still_busy)

    async def _drain_or_give_up(self, is_busy: _Question) -> None:
        if not await self._drain(is_busy):
            raise ServiceError(f"{self._still_busy}; raise drain_timeout to wait longer")

    @property
    def _still_busy(self) -> str:
        return f"its requests were still running after {format_duration(self._drain_timeout_s)}"

    async def _drain(self, is_busy: _Question) -> bool:
        """Return whether its requests ended in time. Another's start, which has a timeout of its own, is waited out."""
        give_up_at, was_busy = self._means.clock.monotonic() + self._drain_timeout_s, False

        async def is_over() -> bool:
            nonlocal was_busy
            was_busy = await is_busy()
            return (not was_busy or self._means.clock.monotonic() >= give_up_at) and not self._is_another_starting()

        await poll_until(is_over)
        return not was_busy

    def _is_another_starting(self) -> bool:
        """Memory that is freed while vLLM profiles can abort its start. The guard cannot wait for that."""
        others = (each for each in self._means.ledger().services if each.name != self._means.name)
        departure = self._means.service.departure
        return not (departure and departure.cause is Cause.GUARD) and any(each.is_starting for each in others)


def _is_back(freed: Amounts, before: Ledger, now: Ledger) -> bool:
    """A GB10 can show memory as available ten seconds after its process has ended."""
    risen = Counter({name: pool.available_bytes or 0 for name, pool in now.pools.items()})
    risen.subtract({name: pool.available_bytes or 0 for name, pool in before.pools.items()})
    return (risen & freed).total() >= freed.total() * _MOSTLY
