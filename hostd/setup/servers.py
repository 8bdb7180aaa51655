"""The model servers on this box, as a config would name them."""

import asyncio
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from hostd._paths import StateDir
from hostd.config import Config
from hostd.config.services import ServiceConfig
from hostd.machine import docker
from hostd.machine.processes import Process, ProcessTable
from hostd.servers.adapters import adapters
from hostd.servers.discovery import Sighting, find_servers, own_url


@dataclass(frozen=True)
class Found:
    name: str
    config: ServiceConfig
    is_new: bool  # the config does not name it yet
    command: tuple[str, ...] = ()


def running_servers(services: Mapping[str, ServiceConfig]) -> list[Sighting]:
    return find_servers(_processes(), services, {})


def servers_for(config: Config) -> Iterator[Found]:
    table = _processes()
    running = find_servers(table, config.services, {})
    commands = {each.configured_as: each.top.command for each in running}
    yield from (Found(name, each, False, commands.get(name, ())) for name, each in config.services.items())
    taken, started = set(config.services), _started_by_hostd(table)
    for server in running:
        if server.configured_as or server.top in started:
            continue
        if (entry := _entry_for(server)) and not ("container" in entry and _is_published_by(started, entry["url"])):
            names = chain([server.kind], (f"{server.kind}-{number}" for number in count(2)))
            taken.add(name := next(name for name in names if name not in taken))
            yield Found(name, ServiceConfig.model_validate({"kind": server.kind, **entry}), True, server.top.command)


def _processes() -> ProcessTable:
    table = ProcessTable()
    table.refresh()
    return table


def _started_by_hostd(table: ProcessTable) -> list[Process]:
    """Return the processes of services' commands. One on a port that hostd picked has no URL to be known by."""
    folder = StateDir.find().services
    wrappers = (each for each in table if each.command and Path(each.command[-1]).parent == folder)
    pids = {pid for wrapper in wrappers for pid in table.tree(wrapper.pid)}
    return [each for each in table if each.pid in pids]


def _is_published_by(processes: list[Process], url: str) -> bool:
    """A container is no child of the `docker run` that started it."""
    return any(re.search(rf"\b{urlsplit(url).port}:\d", word) for each in processes for word in each.command)


def _entry_for(server: Sighting) -> dict[str, str] | None:
    port = server.port or _own_listening_port(server) or adapters()[server.kind].usual_port
    if port is None:
        return None
    if server.top.container_id is None:
        return {"url": own_url(server) or f"http://127.0.0.1:{port}"}
    published = asyncio.run(docker.name_and_published_port(server.top.container_id, port))
    return {"url": f"http://127.0.0.1:{published[1]}", "container": published[0]} if published else None


def _own_listening_port(server: Sighting) -> int | None:
    with suppress(psutil.Error):
        sockets = psutil.Process(server.top.pid).net_connections("tcp")
        ports = (each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN and each.laddr)
        return min(ports, default=None)
    return None
