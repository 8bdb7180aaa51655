"""What follows a server's sudden end: a crash, or the guard's kill."""

import logging

from hostd.core.services import Event, Phase
from hostd.core.units import format_size
from hostd.daemon.services.means import Means
from hostd.daemon.services.starting import Starting
from hostd.machine import procfs
from hostd.servers.advice import fix_for_runaway
from hostd.servers.server import ServiceError
from hostd.servers.service import Crash
from hostd.servers.sizes import with_runaway

_log = logging.getLogger(__name__)

_STEADY_S = 600.0  # a server that has served for this long is in no crash loop


class Recovering:
    def __init__(self, means: Means, starting: Starting) -> None:
        self._means = means
        self._starting = starting

    def look_for_crash(self) -> bool:
        """Call after each reading. Return whether a command that hostd left serving has ended by itself."""
        means, service = self._means, self._means.service
        record, state = service.record, service.health.state(means.clock.monotonic())
        if service.phase is not Phase.WATCHED or not (service.config and service.config.command):
            return False
        if record.wrapper and procfs.is_alive(record.wrapper):
            if state == "ready" and not record.should_be_up:  # as when it came up after its start had timed out
                means.remember(should_be_up=True)
            return False
        return record.should_be_up and state == "down"

    def note_runaway(self, why: str, peak_bytes: int, has_passed_claim: bool) -> Event:
        means, service = self._means, self._means.service
        is_managed, why = "start" in service.actions, f"the guard stopped it, since {why}"
        if has_passed_claim:
            pools = means.ledger().pools
            means.table.learn(means.name, with_runaway(service, peak_bytes, pools))
            fix = fix_for_runaway(means.service, peak_bytes, pools)
            why += f"; it needs at least {format_size(peak_bytes)}, so {fix}"
            if is_managed:
                why += f". hostd will not start it again until 'hostd service start {means.name}'"
        is_halted = has_passed_claim and is_managed
        means.remember(
            halted_because=why if is_halted else None,
            should_be_up=is_managed and not (is_halted or service.is_on_demand),
            rest=None if is_halted else service.record.rest,
        )
        means.note(detail=why, failed_at=means.clock.monotonic(), crash=None)
        return Event.RAN_AWAY if is_halted else Event.DIED

    async def clear_away(self) -> Event:
        """An engine can outlive its server, and keep the memory that the next start needs."""
        means = self._means
        if means.service.failed_at is None:  # else the guard has said why
            self._note_crash(await means.operator.how_it_ended())
        await self.halt()
        if means.service.is_on_demand or not means.service.record.should_be_up:
            means.remember(should_be_up=False)
            return Event.GAVE_UP
        return Event.DONE

    async def halt(self) -> Event:
        try:
            await self._means.operator.clear_away()
        except ServiceError as error:
            _log.warning("%s: could not end what it left running: %s", self._means.name, error)
        return Event.DONE

    def _note_crash(self, how: str) -> None:
        means, service, now = self._means, self._means.service, self._means.clock.monotonic()
        start = service.record.last_start
        was_steady = start is None or means.clock.time() - start.at - start.ready_s >= _STEADY_S
        count = 1 if was_steady or service.crash is None else service.crash.count + 1
        _log.warning("%s crashed: %s", means.name, how)
        means.note(crash=Crash(now, count, how))
        if not service.is_on_demand:  # for one that is, the next request starts it at once
            means.note(failed_at=now)
            self._starting.count_failures(count)
