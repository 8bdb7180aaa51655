"""The steps that end what hostd started, and bring back what it had only borrowed."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import psutil

from hostd import replies
from hostd.client import Client
from hostd.core.leases import ProcessId
from hostd.errors import HostdError
from hostd.machine import pidfd, procfs
from hostd.runner.signals import CANCEL
from hostd.setup.removal import processes
from hostd.setup.removal.installation import Installation

_LOOK_GAP_S = 0.1
_ROOM_PATIENCE_S = 15.0  # a GB10 can take ten seconds to show the memory of a job that has ended
_EXIT_PATIENCE_S = 60.0
_CLOCK_SLACK_S = 2.0
_JOBS_NAMED = 5


@dataclass(frozen=True)
class Act:
    description: str
    act: Callable[[], None]

    def describe(self) -> str:
        return self.description

    def carry_out(self) -> None:
        self.act()


def through_the_daemon(installation: Installation, *, stops_work: bool) -> list[Act]:
    """Raises HostdError if no daemon answers. Queued jobs go first, or they would start in the room that is freed."""
    client = Client(state_dir=installation.state.path)
    services, jobs = client.status()["services"], _submitted_jobs(client)
    wrapped = {each.name for each in processes.wrappers(installation.state) if each.is_service}
    own = [each["name"] for each in services if each["name"] in wrapped or _is_own(each, installation)]
    released = [each["name"] for each in services if each["name"] not in own and each["goal"] in ("lent", "asleep")]
    stops = [
        *_cancelling(client, jobs, "queued"),
        *(Act(f"stop the server {name}, once its requests end", partial(_stop, client, name)) for name in own),
        *_cancelling(client, jobs, "running"),
    ]
    wakes = [Act(f"wake {name}, which hostd has released", partial(_wake, client, name)) for name in released]
    return [*stops, *wakes] if stops_work else wakes


def ending_the_daemon(daemon: ProcessId) -> Act:
    return Act(f"stop the daemon (PID {daemon.pid})", partial(_end, [daemon], signal.SIGTERM, _EXIT_PATIENCE_S))


def ending_wrappers(installation: Installation, *, names_them: bool) -> Act:
    """It comes once the daemon is gone, so it also ends what a request or a schedule has started meanwhile."""
    labels = ", ".join(each.label for each in processes.wrappers(installation.state)) if names_them else ""

    def end() -> None:
        found = [each.process for each in processes.wrappers(installation.state)]
        _end(found, CANCEL, installation.config.stop_timeout + _EXIT_PATIENCE_S)

    return Act(f"stop {labels or 'any other job or server that hostd has started by then'}", end)


def _submitted_jobs(client: Client) -> list[replies.Job]:
    """A `hostd run` belongs to the terminal or script that waits for it."""
    jobs: list[replies.Job] = []
    for state in ("queued", "running"):
        page = client.jobs(state=state, limit=1000)
        jobs += page["jobs"]
        while page["next_before"]:
            page = client.jobs(state=state, limit=1000, before=page["next_before"])
            jobs += page["jobs"]
    return [job for job in jobs if not job["attached"]]


def _is_own(service: replies.Service, installation: Installation) -> bool:
    """Whether it is up, or would come back, only because of hostd. A lender that hostd restarted is the owner's."""
    entry = installation.config.services.get(service["name"])
    if "stop" not in service["actions"] or (service["state"] == "down" and service["goal"] != "up"):
        return False
    if entry and entry.own_command and service["goal"] and not service["pid"]:
        return True  # nothing but hostd would run its command
    is_lender = "sleep" in service["actions"] and not service.get("on_demand")
    return not is_lender and (service["goal"] == "up" or _began_in_last_start(service))


def _began_in_last_start(service: replies.Service) -> bool:
    with suppress(psutil.Error):
        if (start := service["last_start"]) and service["pid"]:
            after_s = psutil.Process(service["pid"]).create_time() - start["at"]
            return -_CLOCK_SLACK_S <= after_s <= start["ready_s"] + _CLOCK_SLACK_S
    return False


def _cancelling(client: Client, jobs: Sequence[replies.Job], state: str) -> Iterator[Act]:
    def cancel() -> None:
        for job in chosen:
            client.cancel(job["id"])
        for job in chosen:
            client.wait(job["id"])

    if chosen := [job for job in jobs if job["state"] == state]:
        named = ", ".join(f"{job['id']} ({job['name']})" for job in chosen[:_JOBS_NAMED])
        more = f" and {len(chosen) - _JOBS_NAMED} more" if chosen[_JOBS_NAMED:] else ""
        yield Act(f"cancel the {state} {'jobs' if chosen[1:] else 'job'} {named}{more}", cancel)


def _stop(client: Client, name: str) -> None:
    if (seen := _settled(client, client.control(name, "stop")))["state"] != "down":
        raise HostdError(f"{name} is still {seen['state']}: {seen['detail']}")


def _wake(client: Client, name: str) -> None:
    if (seen := _settled(client, client.control(name, "wake")))["state"] != "ready":
        cause = seen["reason"]["message"] if seen["reason"] else seen["detail"]
        raise HostdError(f"{name} is not back, so restart it yourself: {cause}")


def _settled(client: Client, seen: replies.Service) -> replies.Service:
    """Follow a change to its end. One that has no room, or no model, would never get there."""
    moved_at = time.monotonic()
    while seen["changing"] and not seen["failed"] and time.monotonic() - moved_at < _ROOM_PATIENCE_S:
        time.sleep(_LOOK_GAP_S)
        [seen] = [each for each in client.status()["services"] if each["name"] == seen["name"]]
        if not (seen["goal"] == "up" and (seen["reason"] or seen["detail"])):
            moved_at = time.monotonic()
    return seen


def _end(targets: Sequence[ProcessId], signal_number: int, patience_s: float) -> None:
    give_up_at = time.monotonic() + patience_s
    for target in targets:
        pidfd.send(target, signal_number)
    while any(map(procfs.is_alive, targets)) and time.monotonic() < give_up_at:
        time.sleep(_LOOK_GAP_S)
