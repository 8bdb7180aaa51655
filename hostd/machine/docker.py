"""Containers, through the `docker` command, so that the owner's contexts and permissions apply."""

import json
from contextlib import suppress

from hostd.core.leases import Container
from hostd.errors import InvalidRequestError
from hostd.machine import procfs
from hostd.machine.commands import CommandError, output_of

_ANSWER_TIMEOUT_S = 10.0


async def look_up(name_or_id: str) -> Container | None:
    """Return the container if it runs. Raises InvalidRequestError if Docker cannot be asked."""
    try:
        [details] = json.loads(await _docker("inspect", "--type", "container", name_or_id))
        init = procfs.identify(details["State"]["Pid"]) if details["State"]["Running"] else None
        return Container(details["Id"], init) if init else None
    except (CommandError, ValueError, KeyError, TypeError) as error:
        if "no such" in str(error).lower() and "no such file" not in str(error).lower():
            return None
        fix = "check that 'docker ps' works for the user who runs hostd"
        raise InvalidRequestError(f"cannot ask Docker about {name_or_id}: {error}; {fix}") from None


async def volumes(name_or_id: str) -> dict[str, str]:
    """Return the host's paths by the container's. A container that does not exist yet has none."""
    with suppress(CommandError, ValueError, KeyError, TypeError):
        [details] = json.loads(await _docker("inspect", "--type", "container", name_or_id))
        return {mount["Destination"]: mount["Source"] for mount in details["Mounts"] if mount["Source"]}
    return {}


async def name_and_published_port(container_id: str, port: int) -> tuple[str, int] | None:
    """Return None unless the host can reach that port of the container's."""
    with suppress(CommandError, ValueError, LookupError, TypeError):
        [details] = json.loads(await _docker("inspect", "--type", "container", container_id))
        if details["HostConfig"]["NetworkMode"] != "host":
            port = int(details["NetworkSettings"]["Ports"][f"{port}/tcp"][0]["HostPort"])
        return details["Name"].lstrip("/"), port
    return None


async def find_running(name_or_id: str) -> Container | None:
    """Like `look_up`, but never fails. A full id is found by its cgroup even when Docker may not be asked."""
    with suppress(InvalidRequestError):
        return await look_up(name_or_id)
    return _find_by_cgroup(name_or_id) if procfs.container_in(name_or_id.encode()) == name_or_id else None


async def exit_code(name_or_id: str) -> int | None:
    """Wait for a container to exit. Return None if Docker cannot say, as after `--rm` has removed it."""
    with suppress(CommandError, ValueError):
        return int(await _docker("wait", name_or_id, timeout_s=None))
    return None


async def stop(container: Container, grace_s: float) -> None:
    """Ask Docker for SIGTERM, then SIGKILL after the grace period."""
    await _docker("stop", "-t", str(round(grace_s)), container.id, timeout_s=grace_s + _ANSWER_TIMEOUT_S)


def _find_by_cgroup(container_id: str) -> Container | None:
    members = (procfs.identify(pid) for pid in procfs.all_pids() if procfs.container_id(pid) == container_id)
    init = min(filter(None, members), key=lambda process: process.start_ticks, default=None)
    return Container(container_id, init) if init else None


async def _docker(*arguments: str, timeout_s: float | None = _ANSWER_TIMEOUT_S) -> bytes:
    return await output_of(["docker", *arguments], timeout_s)
