"""Asking an engine through its own command, so that the owner's contexts and permissions apply."""

import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from hostd.core.leases import Container
from hostd.errors import InvalidRequestError
from hostd.machine import procfs
from hostd.machine.commands import CommandError, output_of

ANSWER_TIMEOUT_S = 30.0

_ODD_ANSWER = (CommandError, ValueError, LookupError, TypeError, AttributeError)


@dataclass(frozen=True)
class Description:
    """What an engine says of a container."""

    id: str
    name: str = ""
    container: Container | None = None  # while its first process lives
    is_active: bool = False  # as it also is between two runs, under a restart policy
    is_removed_at_exit: bool = False
    has_own_network: bool = True
    created_at: float = 0
    command: tuple[str, ...] = ()  # of its first process
    published: Mapping[int, int] = field(default_factory=dict)  # its own ports, by the host's
    volumes: Mapping[str, str] = field(default_factory=dict)  # the host's paths, by its own
    labels: Mapping[str, str] = field(default_factory=dict)

    def host_port(self, own_port: int) -> int | None:
        if not self.has_own_network:
            return own_port
        return next((outside for outside, inside in self.published.items() if inside == own_port), None)


def usual_engine() -> str:
    return "podman" if shutil.which("podman") and not shutil.which("docker") else "docker"


def engine_of(pid: int) -> str:
    return "podman" if b"libpod" in procfs.read(pid, "cgroup") else "docker"


async def inspect(name_or_id: str, engine: str | None = None) -> Description | None:
    """Return None if there is no such container. Raises InvalidRequestError if the engine cannot be asked."""
    engine = engine or usual_engine()
    try:
        [details] = json.loads(await ask(engine, "inspect", "--type", "container", name_or_id))
        return _description(details, engine)
    except _ODD_ANSWER as error:
        if "no such" in str(error).lower() and "no such file" not in str(error).lower():
            return None
        fix = f"check that '{engine} ps' works for the user who runs hostd"
        raise InvalidRequestError(f"cannot ask {engine.title()} about {name_or_id}: {error}; {fix}") from None


async def describe(name_or_id: str, engine: str | None = None) -> Description | None:
    """Like `inspect`, but never fails."""
    with suppress(InvalidRequestError):
        return await inspect(name_or_id, engine)
    return None


async def look_up(name_or_id: str, engine: str | None = None) -> Container | None:
    """Return the container if it runs. Raises InvalidRequestError if the engine cannot be asked."""
    description = await inspect(name_or_id, engine)
    return description.container if description else None


async def find_running(name_or_id: str, engine: str | None = None) -> Container | None:
    """Like `look_up`, but never fails. A full id is found by its cgroup even when the engine may not be asked."""
    with suppress(InvalidRequestError):
        return await look_up(name_or_id, engine)
    return _find_by_cgroup(name_or_id) if procfs.container_in(name_or_id.encode()) == name_or_id else None


async def volumes(name_or_id: str, engine: str | None = None) -> dict[str, str]:
    """A container that does not exist yet has none."""
    description = await describe(name_or_id, engine)
    return dict(description.volumes) if description else {}


async def exit_code(name_or_id: str, engine: str) -> int | None:
    """Wait for a container to exit. Return None if the engine cannot say, as after `--rm` has removed it."""
    with suppress(CommandError, ValueError):
        return int(await ask(engine, "wait", name_or_id, timeout_s=None))
    return None


async def stop(name_or_id: str, engine: str, grace_s: float) -> None:
    """Ask for SIGTERM, then SIGKILL after the grace period. No restart policy undoes this."""
    await ask(engine, "stop", "-t", str(round(grace_s)), name_or_id, timeout_s=grace_s + ANSWER_TIMEOUT_S)


async def ask(engine: str, *arguments: str, timeout_s: float | None = ANSWER_TIMEOUT_S) -> str:
    return (await output_of([engine, *arguments], timeout_s)).decode(errors="replace")


def _description(details: dict[str, Any], engine: str) -> Description:
    state, config, host_config = details["State"], details.get("Config") or {}, details.get("HostConfig") or {}
    init = procfs.identify(state["Pid"]) if state["Running"] else None
    ports = (details.get("NetworkSettings") or {}).get("Ports") or {}
    return Description(
        id=details["Id"],
        name=details.get("Name", "").lstrip("/"),
        container=Container(details["Id"], init, engine) if init else None,
        is_active=bool(state["Running"] or state.get("Restarting")),
        is_removed_at_exit=bool(host_config.get("AutoRemove")),
        has_own_network=host_config.get("NetworkMode") != "host",
        created_at=datetime.fromisoformat(details["Created"]).timestamp() if "Created" in details else 0,
        command=(details.get("Path", ""), *(details.get("Args") or ())),
        published={
            int(each["HostPort"]): int(own.removesuffix("/tcp"))
            for own, bindings in ports.items()
            if own.endswith("/tcp")
            for each in bindings or ()
        },
        volumes={each["Destination"]: each["Source"] for each in details.get("Mounts") or () if each.get("Source")},
        labels=config.get("Labels") or {},
    )


def _find_by_cgroup(container_id: str) -> Container | None:
    init = min(procfs.in_container(container_id), key=lambda process: process.start_ticks, default=None)
    return Container(container_id, init, engine_of(init.pid)) if init else None
