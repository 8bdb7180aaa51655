"""The model servers on this box, as a config would name them."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, count

import psutil

from hostd._paths import StateDir
from hostd.client import Client
from hostd.config import Config
from hostd.config.clashes import Place
from hostd.config.services import ServiceConfig
from hostd.errors import HostdError
from hostd.machine.containers.directory import ContainerDirectory
from hostd.machine.processes import Process, ProcessTable
from hostd.servers.adapters import adapters
from hostd.servers.addresses import own_url
from hostd.servers.discovery import find_servers
from hostd.servers.matching import Containers
from hostd.servers.sighting import Sighting
from hostd.setup.launches import Origin, clients_of, origin_of


@dataclass(frozen=True)
class Found:
    name: str
    config: ServiceConfig
    is_new: bool  # the config does not name it yet
    top: Process | None = None  # None unless it is running
    origin: Origin = field(default_factory=Origin)


def servers_for(config: Config) -> Iterator[Found]:
    table = _processes()
    running = find_servers(table, config.services, {}, asyncio.run(_containers(table)))
    by_name = {each.configured_as: each for each in running}
    for name, entry in config.services.items():
        server = by_name.get(name)
        yield Found(name, entry, False, *(server.top, origin_of(server, table)) if server else ())
    started = _started_by_hostd(table, config.services)
    new = [
        each
        for each in running
        if not each.configured_as and started.isdisjoint([each.top, *clients_of(each, table, "run", "exec")])
    ]
    taken = [Place.of_server(each.url) for each in config.services.values() if each.url]
    for name, server in _named(new, set(config.services)).items():
        # A config with two services at one address would be refused.
        if (url := _url_of(server)) and not any(map(Place.of_server(url).overlaps, taken)):
            taken.append(Place.of_server(url))
            origin = origin_of(server, table)
            entry = ServiceConfig.model_validate({"kind": server.kind, "url": url, **origin.settings})
            yield Found(name, entry, True, server.top, origin)


def _processes() -> ProcessTable:
    table = ProcessTable()
    table.refresh()
    return table


async def _containers(table: ProcessTable) -> Containers:
    directory = ContainerDirectory()
    directory.update(table.oldest_by_container())
    await directory.settled()
    return directory.by_id


def _named(servers: list[Sighting], taken: set[str]) -> dict[str, Sighting]:
    """Each keeps the name that a running daemon shows for it."""
    shown: dict[int | None, str] = {}
    with suppress(HostdError):
        shown = {each["pid"]: each["name"] for each in Client().status()["services"] if each["name"] not in taken}
    named = {shown[each.top.pid]: each for each in servers if each.top.pid in shown}
    for server in (each for each in servers if each.top.pid not in shown):
        names = chain([server.kind], (f"{server.kind}-{number}" for number in count(2)))
        named[next(name for name in names if name not in taken and name not in named)] = server
    return named


def _started_by_hostd(table: ProcessTable, names: Iterable[str]) -> set[Process]:
    """Return the processes of these services' commands. One on a port that hostd picked has no URL to be known by."""
    folders = {str(StateDir.find().service(name)) for name in names}
    wrappers = (each for each in table if each.command and each.command[-1] in folders)
    pids = {pid for wrapper in wrappers for pid in table.tree(wrapper.pid)}
    return {each for each in table if each.pid in pids}


def _url_of(server: Sighting) -> str | None:
    port = server.port or _own_listening_port(server) or adapters()[server.kind].usual_port
    if port is None or not server.launch.speaks_http:
        return None
    if server.top.container_id is None:
        return own_url(server) or f"http://127.0.0.1:{port}"
    port = server.container.host_port(port) if server.container else None  # a container's own address changes
    return f"http://127.0.0.1:{port}" if port else None


def _own_listening_port(server: Sighting) -> int | None:
    with suppress(psutil.Error):
        sockets = psutil.Process(server.top.pid).net_connections("tcp")
        ports = (each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN and each.laddr)
        return min(ports, default=None)
    return None
