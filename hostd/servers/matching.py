"""The ways to tell which processes are a configured service, from the surest to a guess."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from urllib.parse import urlsplit

from hostd.config.services import GENERIC, ComposeConfig, ServiceConfig
from hostd.core.leases import Container, ProcessId
from hostd.machine import network
from hostd.machine.containers.calls import EngineCall, engine_call
from hostd.machine.containers.engine import Description
from hostd.machine.processes import Process, ProcessTable
from hostd.runner.signals import WITNESS_COMMAND
from hostd.servers.command_lines import long_options, port_in
from hostd.servers.protocol import Launch
from hostd.servers.sighting import Sighting
from hostd.servers.wrapped import only_idles

Containers = Mapping[str, Description | None]  # as `ContainerDirectory.by_id`

# They listen on a server's behalf.
_PORT_FORWARDERS = ("docker-proxy", "rootlesskit", "rootlessport", "slirp4netns", "pasta", "conmon", "systemd", "init")


@dataclass(frozen=True)
class Whereabouts:
    """Where a configured service is known to be, if it is anywhere."""

    url: str | None = None
    container: Container | None = None
    wrapper: ProcessId | None = None  # that hostd ran its command under


@dataclass(frozen=True)
class Search:
    table: ProcessTable
    config: ServiceConfig
    known: Whereabouts
    containers: Containers
    unclaimed: list[Sighting]

    @cached_property
    def port(self) -> int | None:
        """The URL's port, if the URL may be this box's."""
        url = urlsplit(self.known.url or "")
        is_here = url.hostname and network.may_be_this_box(url.hostname)
        return url.port or (443 if url.scheme == "https" else 80) if is_here else None

    @cached_property
    def launched(self) -> list[Process]:
        """The processes of its command or its unit, the first one first."""
        if unit := self.config.unit:
            in_unit = (each for each in self.table if each.unit in (unit, f"{unit}.service"))
            return sorted(in_unit, key=lambda each: each.id.start_ticks)
        wrapper = self.known.wrapper and self.table.get(self.known.wrapper.pid)
        pids = self.table.tree(wrapper.pid)[1:] if wrapper and wrapper.id == self.known.wrapper else []
        return [each for each in map(self.table.get, pids) if each and each.command != WITNESS_COMMAND]

    @property
    def of_its_kind(self) -> list[Sighting]:
        return [each for each in self.unclaimed if each.kind == self.config.kind]

    def seen_as(self, top: Process, pids: set[int] | list[int]) -> Sighting:
        return Sighting(self.config.kind, top, frozenset(pids), Launch())

    def shares_our_ports(self, process: Process) -> bool:
        """If the engine will not say, a container gets the benefit of the doubt. One that is new must wait for it."""
        if process.container_id is None:
            return True
        described = self.containers.get(process.container_id)
        return not described.has_own_network if described else process.container_id in self.containers


def starts(call: EngineCall, container: Description) -> bool:
    """Whether a running `docker run` or `docker exec` is the client of this container."""
    if call.verb == "exec":
        return call.target in (container.name, container.id, container.id[:12])
    with suppress(OSError, KeyError):
        return Path(call.options["cidfile"]).read_bytes().strip() == container.id.encode()
    return call.options.get("name") == container.name or any(
        each.outside in map(str, container.published) for each in call.published
    )


def compose_config_of(container: Description) -> ComposeConfig | None:
    labels = {name.removeprefix("com.docker.compose."): value for name, value in container.labels.items()}
    with suppress(KeyError, ValueError):
        if labels.get("oneoff") != "True":  # as after `compose run`
            files = tuple(labels["project.config_files"].split(","))
            return ComposeConfig(file=files, service=labels["service"], project=labels["project"])
    return None


def _is_of(wanted: ComposeConfig, container: Description) -> bool:
    found = compose_config_of(container)
    if found is None or found.service != wanted.service:
        return False
    return found.project == wanted.project if wanted.project else wanted.file[0] in found.file


def _containers_for(search: Search) -> Iterator[Container | None]:
    yield search.known.container
    running, compose = list(filter(None, search.containers.values())), search.config.compose
    calls = list(filter(None, (engine_call(each.command) for each in search.launched))) if running else []
    yield from (each.container for each in running if compose and _is_of(compose, each))
    yield from (each.container for each in running if any(starts(call, each) for call in calls))


def _by_container(search: Search) -> Sighting | None:
    return _within(search, next(filter(None, _containers_for(search)), None))


def _by_published_port(search: Search) -> Sighting | None:
    publishers = (each for each in search.containers.values() if each and search.port in each.published)
    return _within(search, next((each.container for each in publishers), None))


def _within(search: Search, container: Container | None) -> Sighting | None:
    init = container and search.table.get(container.init.pid)
    if not init or not container or init.id != container.init:
        return None
    pids, described = search.table.in_container(container), search.containers.get(container.id)
    inside = [each for each in search.of_its_kind if each.top.pid in pids]
    call = engine_call(search.config.own_command)
    if len(inside) > 1 or only_idles(init.command) or (call and call.verb == "exec"):
        port = described.published.get(search.port or 0, search.port) if described else None
        return _within_shared_container(search, inside, pids, port)
    return replace(inside[0], pids=inside[0].pids | pids) if inside else search.seen_as(init, pids)


def _within_shared_container(
    search: Search, inside: list[Sighting], pids: set[int], port: int | None
) -> Sighting | None:
    """Such a container is only a place. It may hold several servers, or none."""
    if found := next((each for each in inside if None in (port, each.port) or each.port == port), None):
        return found
    pids = pids.difference(*(each.pids for each in search.unclaimed))
    workers = [each for each in filter(None, map(search.table.get, pids)) if not only_idles(each.command)]
    workers.sort(key=lambda each: each.id.start_ticks)
    top = next((each for each in workers if port and _port_of(each) == port), None)
    if top is None and workers and port and network.listening_sockets(port, seen_by=workers[0].pid):
        top = workers[0]
    return search.seen_as(top, search.table.tree(top.pid)) if top else None


def _by_listener(search: Search) -> Sighting | None:
    listener = search.table.get(network.listener_pid(search.port) or 0) if search.port else None
    if listener is None or PurePath(listener.command[0] if listener.command else "").name in _PORT_FORWARDERS:
        return None
    around = next((each for each in search.unclaimed if listener.pid in each.pids), None)
    if around:
        return replace(around, kind=search.config.kind)
    if listener in search.launched:
        return None  # it is only a part of what the command runs
    return search.seen_as(listener, search.table.tree(listener.pid))


def _by_being_launched(search: Search) -> Sighting | None:
    launched = {each.pid for each in search.launched}
    return next((each for each in search.of_its_kind if each.top.pid in launched), None)


def _by_port_in_command_line(search: Search) -> Sighting | None:
    if search.port is None:
        return None
    if search.config.kind != GENERIC:
        on_port = (each for each in search.of_its_kind if each.port == search.port)
        return next((each for each in on_port if search.shares_our_ports(each.top)), None)
    # An ordinary user cannot see who listens in root's container.
    in_containers = (each for each in search.table if each.container_id and search.shares_our_ports(each))
    given_it = (each for each in in_containers if _port_of(each) == search.port)
    top = min(given_it, key=lambda each: each.id.start_ticks, default=None)
    return search.seen_as(top, search.table.tree(top.pid)) if top else None


def _by_being_the_only_one(search: Search) -> Sighting | None:
    """The port may be set elsewhere, or mapped to another by an engine that will not say."""

    def may_be_on_any_port(each: Sighting) -> bool:
        is_unexplained = each.top.container_id and not search.containers.get(each.top.container_id)
        return search.shares_our_ports(each.top) and bool(each.launch.port is None or is_unexplained)

    candidates = list(filter(may_be_on_any_port, search.of_its_kind))
    return candidates[0] if search.port and len(candidates) == 1 else None


def _by_launcher(search: Search) -> Sighting | None:
    """This comes last, since a command may only ask Docker to run the server."""
    if not search.launched:
        return None
    return replace(search.seen_as(search.launched[0], [each.pid for each in search.launched]), is_launcher=True)


def _port_of(process: Process) -> int | None:
    return port_in(long_options(process.command))


BY_CERTAINTY = (
    _by_container,
    _by_listener,
    _by_being_launched,
    _by_port_in_command_line,
    _by_published_port,
    _by_being_the_only_one,
    _by_launcher,
)
