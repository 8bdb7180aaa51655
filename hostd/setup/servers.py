"""The model servers on this box, as a config would name them."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count

import psutil

from hostd.config import Config
from hostd.config.services import ServiceConfig
from hostd.machine import docker
from hostd.machine.processes import ProcessTable
from hostd.servers.adapters import adapters
from hostd.servers.discovery import Sighting, find_servers, own_url


@dataclass(frozen=True)
class Found:
    name: str
    config: ServiceConfig
    is_new: bool  # the config does not name it yet
    command: tuple[str, ...] = ()


def running_servers(services: Mapping[str, ServiceConfig]) -> list[Sighting]:
    table = ProcessTable()
    table.refresh()
    return find_servers(table, services, {})


def servers_for(config: Config) -> Iterator[Found]:
    running = running_servers(config.services)
    commands = {each.configured_as: each.top.command for each in running}
    yield from (Found(name, each, False, commands.get(name, ())) for name, each in config.services.items())
    taken = set(config.services)
    for server in running:
        if server.configured_as is None and (entry := _entry_for(server)):
            names = chain([server.kind], (f"{server.kind}-{number}" for number in count(2)))
            taken.add(name := next(name for name in names if name not in taken))
            yield Found(name, ServiceConfig.model_validate({"kind": server.kind, **entry}), True, server.top.command)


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
