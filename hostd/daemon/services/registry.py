"""The services that the config names: the owner's commands, starting with hostd, and noticing what others do."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from urllib.parse import quote

from hostd._paths import StateDir
from hostd.config import Config
from hostd.core.ledger import Ledger
from hostd.daemon.services.admission import StartDesk
from hostd.daemon.services.controller import Keeper
from hostd.daemon.services.model import ServiceModel
from hostd.errors import ConflictError, NotFoundError
from hostd.machine import procfs
from hostd.models.readahead.storage import Storage
from hostd.replies import ServiceAction
from hostd.servers.launchers import manager_for
from hostd.servers.operator import Operator
from hostd.servers.record import Goal, Record
from hostd.servers.service import Service
from hostd.servers.sizes import learn_size
from hostd.servers.watch import ServiceWatch
from hostd.store.database import Store
from hostd.store.requests import RequestTimes

_AUTOSTART_LOOK_S = 0.1
_FIXES = {
    "start": "give it a container, unit or command in the config",
    "stop": "give it a container, unit or command in the config",
    "sleep": "set its 'lend' in the config",
    "wake": "set its 'lend' in the config",
}


class ServiceDesk:
    def __init__(
        self,
        config: Config,
        state: StateDir,
        store: Store,
        watch: ServiceWatch,
        storage: Storage,
        ledger: Callable[[], Ledger],
        wake: Callable[[], None],
    ) -> None:
        self._store = store
        self._watch = watch
        self._wake = wake
        self.starts = StartDesk(watch.services, ledger, wake)
        self.requests = RequestTimes(store)
        self.keepers: dict[str, Keeper] = {}
        self.left_asleep = [
            name
            for name, record in store.notes("service ", Record).items()
            if name not in config.services
            and record.rest
            and record.rest.is_owed
            and record.boot_id == procfs.boot_id()
        ]
        for name, settings in config.services.items():
            service = watch.services[name]
            service.record = _after_any_reboot(store.note(f"service {name}", Record) or Record())
            service.activity.on_use = partial(self.requests.add_now, name)
            save = partial(self._save, service)
            save()  # so that the time since which it has been watched is kept
            folder = state.services / quote(name, safe=" ").replace(".", "%2E")
            operator = Operator(
                service, manager_for(settings, config.stop_timeout, folder, service.record, save), watch
            )
            self.keepers[name] = Keeper(service, operator, ServiceModel(service, storage), self.starts, ledger, save)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for name, keeper in self.keepers.items():
                _drop_goal_if_forbidden(keeper)
                tasks.create_task(keeper.run(), name=f"keeper {name}")
            for keeper in self.keepers.values():
                if keeper.config.autostart:
                    await _autostart(keeper)

    def command(self, name: str, action: ServiceAction) -> Service:
        service = self._watch.services.get(name)
        if service is None:
            raise NotFoundError(f"there is no service {name!r}; 'hostd status' lists them")
        if action not in service.actions:
            raise ConflictError(f"hostd may not {action} {name}; {_FIXES[action]}")
        keeper, state = self.keepers[name], service.state(time.monotonic())
        keeper.try_again()
        if action == "stop":
            keeper.want(Goal.STOPPED)
        elif action == "sleep" and state in ("ready", "asleep"):
            keeper.want(Goal.ASLEEP)
        elif action == "sleep":
            raise ConflictError(f"{name} is {state}, so it cannot be put to sleep")
        elif state == "down" and not keeper.config.is_managed:
            raise ConflictError(f"{name} is down; start it yourself, or {_FIXES['start']}")
        elif state != "ready" or keeper.record.goal:
            keeper.want_back()
        return service

    def review(self) -> None:
        """Take in a new reading."""
        for keeper in self.keepers.values():
            if keeper.record.is_settled:
                sized = keeper.record.sized
                learn_size(keeper.service)
                if keeper.record.sized != sized:
                    self._save(keeper.service)
                if _has_stirred(keeper.service):
                    keeper.want(Goal.UP)

    def _save(self, service: Service) -> None:
        self._store.save_note(f"service {service.name}", service.record)
        self._wake()


def _after_any_reboot(record: Record) -> Record:
    """A reboot ends every loan, and undoes the owner's stops as it does under systemd."""
    if record.boot_id != procfs.boot_id():
        record.boot_id, record.wrapper = procfs.boot_id(), None
        if record.goal is Goal.STOPPED:
            record.goal = record.rest = None
        elif record.goal:
            record.goal = Goal.UP
        if record.rest:
            record.rest.is_released = True
    return record


def _drop_goal_if_forbidden(keeper: Keeper) -> None:
    """The config may have changed since the goal was set."""
    record = keeper.record
    if record.goal in (Goal.LENT, Goal.ASLEEP) and keeper.config.lend is None:
        keeper.want_back()
    elif record.goal is Goal.STOPPED and not keeper.config.is_managed:
        record.rest = None
        keeper.want(None)


async def _autostart(keeper: Keeper) -> None:
    """Return once the next service need not wait for this one any longer."""
    if keeper.record.goal is None and await keeper.operator.is_down():
        keeper.want(Goal.UP)
    while keeper.record.goal is Goal.UP and not (
        keeper.service.failed_at or keeper.model.is_awaited or keeper.service.reason
    ):
        await asyncio.sleep(_AUTOSTART_LOOK_S)


def _has_stirred(service: Service) -> bool:
    """Whether somebody has started, woken or asked for a released service without going through hostd."""
    rest, seen = service.record.rest, service.observation
    if rest is None:
        return False
    if rest.by == "stop":
        return service.lifecycle.state(time.monotonic()) != "down"
    was_woken = rest.shows_as_asleep and service.lifecycle.observation is not None and not seen.is_asleep
    return bool(was_woken or seen.models or seen.requests_running or seen.requests_waiting)
