"""Which of the box's processes are which server."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import PurePath
from urllib.parse import urlsplit

from hostd.config.services import ServiceConfig
from hostd.core.leases import Container, ProcessId
from hostd.machine import network
from hostd.machine.processes import Process, ProcessTable
from hostd.servers.adapters import adapters
from hostd.servers.protocol import Launch

_LOOPBACK_FOR_ANY = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_PORT_FORWARDERS = ("docker-proxy", "rootlesskit", "systemd", "init")  # they listen on a server's behalf


@dataclass(frozen=True)
class Sighting:
    kind: str
    top: Process
    pids: frozenset[int]
    launch: Launch
    configured_as: str | None = None

    @property
    def port(self) -> int | None:
        return self.launch.port or adapters()[self.kind].default_port


@dataclass(frozen=True)
class Whereabouts:
    """Where a configured service is known to be, if it is anywhere."""

    url: str | None = None
    container: Container | None = None
    wrapper: ProcessId | None = None  # that hostd ran its command under


def find_servers(
    table: ProcessTable, configured: Mapping[str, ServiceConfig], whereabouts: Mapping[str, Whereabouts]
) -> list[Sighting]:
    """Return every server once. A service that `whereabouts` leaves out is looked for at its configured URL."""
    unclaimed = list(_by_command_line(table))
    claimed: list[Sighting] = []
    by_certainty = (_by_container, _by_listener, _by_port_in_command_line, _by_being_the_only_one, _by_wrapper)
    for match in by_certainty:
        for name, config in configured.items():
            if any(each.configured_as == name for each in claimed):
                continue
            found = match(_Search(table, config.kind, whereabouts.get(name, Whereabouts(config.url)), unclaimed))
            if found and not any(found.pids & each.pids for each in claimed):
                claimed.append(replace(found, configured_as=name))
                unclaimed = [each for each in unclaimed if not each.pids & found.pids]
    return claimed + unclaimed


def find_orphaned_engines(table: ProcessTable, servers: list[Sighting]) -> list[Process]:
    """Return the engines with no server above them. One can hold 100 GiB long after its server was killed."""
    engines = (process for process in table if _is_engine(process))
    return [engine for engine in engines if not any(engine.pid in server.pids for server in servers)]


def own_url(sighting: Sighting) -> str | None:
    """Return where an unconfigured server answers, if its command line settles that."""
    if adapters()[sighting.kind].default_port is None:
        return None
    hosts = network.separate_addresses(sighting.top.pid)
    if hosts is None:
        return local_url(sighting.launch, sighting.port or 0)
    return local_url(replace(sighting.launch, host=hosts[0]), sighting.port or 0) if hosts else None


def local_url(launch: Launch, port: int) -> str:
    host = _LOOPBACK_FOR_ANY.get(launch.host or "0.0.0.0", launch.host or "")
    return f"{'https' if launch.uses_tls else 'http'}://{network.join_host_port(host, port)}"


@lru_cache(maxsize=8192)
def _recognise(process: Process) -> tuple[str, Launch] | None:
    launches = ((kind, adapter.recognise(process)) for kind, adapter in adapters().items())
    return next(((kind, launch) for kind, launch in launches if launch), None)


@lru_cache(maxsize=8192)
def _is_engine(process: Process) -> bool:
    return any(adapter.is_engine(process) for adapter in adapters().values())


def _by_command_line(table: ProcessTable) -> Iterator[Sighting]:
    """Yield the outermost matches only: forked workers and Ollama's runners look like servers too."""
    matches = {process: found for process in table if (found := _recognise(process))}
    trees = {process: frozenset(table.tree(process.pid)) for process in matches}
    for process, (kind, launch) in matches.items():
        if not any(other != process and process.pid in tree for other, tree in trees.items()):
            yield Sighting(kind, process, trees[process], launch)


@dataclass(frozen=True)
class _Search:
    table: ProcessTable
    kind: str
    known: Whereabouts
    unclaimed: list[Sighting]

    @property
    def port(self) -> int | None:
        """The URL's port, if the URL may be this box's."""
        url = urlsplit(self.known.url or "")
        is_here = url.hostname and network.may_be_this_box(url.hostname)
        return url.port or (443 if url.scheme == "https" else 80) if is_here else None

    @property
    def under_wrapper(self) -> list[int]:
        """The processes that its command made, the first one first."""
        wrapper = self.known.wrapper and self.table.get(self.known.wrapper.pid)
        return self.table.tree(wrapper.pid)[1:] if wrapper and wrapper.id == self.known.wrapper else []

    @property
    def of_its_kind(self) -> list[Sighting]:
        return [each for each in self.unclaimed if each.kind == self.kind]


def _by_container(search: _Search) -> Sighting | None:
    container = search.known.container
    init = container and search.table.get(container.init.pid)
    if not init or not container or init.id != container.init:
        return None
    pids = frozenset(search.table.in_container(container.id, init.pid))
    inside = next((each for each in search.of_its_kind if each.top.pid in pids), None)
    return replace(inside, pids=pids) if inside else Sighting(search.kind, init, pids, Launch())


def _by_listener(search: _Search) -> Sighting | None:
    listener = search.table.get(network.listener_pid(search.port) or 0) if search.port else None
    if listener is None or PurePath(listener.command[0] if listener.command else "").name in _PORT_FORWARDERS:
        return None
    around = next((each for each in search.unclaimed if listener.pid in each.pids), None)
    if around:
        return replace(around, kind=search.kind)
    if listener.pid in search.under_wrapper:
        return None  # it is only a part of what the command runs
    return Sighting(search.kind, listener, frozenset(search.table.tree(listener.pid)), Launch())


def _by_port_in_command_line(search: _Search) -> Sighting | None:
    return next((each for each in search.of_its_kind if search.port and each.port == search.port), None)


def _by_being_the_only_one(search: _Search) -> Sighting | None:
    """The port may be set elsewhere, or mapped to another by Docker."""
    candidates = [each for each in search.of_its_kind if each.launch.port is None or each.top.container_id]
    return candidates[0] if search.port and len(candidates) == 1 else None


def _by_wrapper(search: _Search) -> Sighting | None:
    """This comes last, since a command may only ask Docker to run the server."""
    pids = search.under_wrapper
    top = search.table.get(pids[0]) if pids else None
    return Sighting(search.kind, top, frozenset(pids), Launch()) if top else None
