"""Which of the box's processes are which server."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from hostd.config.services import ServiceConfig
from hostd.machine.processes import Process, ProcessTable
from hostd.servers.adapters import adapters
from hostd.servers.matching import BY_CERTAINTY, Containers, Search, Whereabouts
from hostd.servers.protocol import Launch
from hostd.servers.sighting import Sighting
from hostd.servers.wrapped import only_idles, takes_typed_commands


def find_servers(
    table: ProcessTable,
    configured: Mapping[str, ServiceConfig],
    whereabouts: Mapping[str, Whereabouts],
    containers: Containers | None = None,
) -> list[Sighting]:
    """Return every server once. A service that `whereabouts` leaves out is looked for at its configured URL."""
    if containers is None:  # no engine was asked
        containers = dict.fromkeys(table.oldest_by_container())
    unclaimed = _with_detached_workers(list(_by_command_line(table)), table)
    claimed: dict[str, Sighting] = {}
    searches = {
        name: Search(table, config, whereabouts.get(name, Whereabouts(config.url)), containers, unclaimed)
        for name, config in configured.items()
    }
    for match in BY_CERTAINTY:
        for name, search in searches.items():
            found = None if name in claimed else match(search)
            if found and not any(found.pids & each.pids for each in claimed.values()):
                claimed[name] = replace(found, configured_as=name)
                unclaimed[:] = [each for each in unclaimed if not each.pids & found.pids]
    return [_with_container(each, table, containers) for each in (*claimed.values(), *unclaimed)]


def find_orphaned_engines(table: ProcessTable, servers: list[Sighting]) -> list[Process]:
    """Return the engines with no server above them. One can hold 100 GiB long after its server was killed."""
    orphans = [each for each in table if _is_engine(each) and not any(each.pid in server.pids for server in servers)]
    return [each for each in orphans if not any(above in orphans for above in table.ancestors(each))]


@lru_cache(maxsize=8192)
def _recognise(process: Process) -> tuple[str, Launch] | None:
    launches = ((kind, adapter.recognise(process)) for kind, adapter in adapters().items())
    return next(((kind, launch) for kind, launch in launches if launch), None)


@lru_cache(maxsize=8192)
def _is_engine(process: Process) -> bool:
    return any(adapter.is_engine(process) for adapter in adapters().values())


@lru_cache(maxsize=8192)
def _kind_of_worker(process: Process) -> str | None:
    return next((kind for kind, adapter in adapters().items() if adapter.is_detached_worker(process)), None)


def _by_command_line(table: ProcessTable) -> Iterator[Sighting]:
    """Yield the outermost matches only: forked workers and Ollama's runners look like servers too."""
    matches = {process: found for process in table if (found := _recognise(process))}
    trees = {process: frozenset(table.tree(process.pid)) for process in matches}
    for process, (kind, launch) in matches.items():
        if not any(other != process and process.pid in tree for other, tree in trees.items()):
            yield Sighting(kind, process, trees[process], launch)


def _with_detached_workers(servers: list[Sighting], table: ProcessTable) -> list[Sighting]:
    """A worker counts toward the server that asked for it. If that is on another box, the worker stands for it."""
    for worker, kind in [(each, kind) for each in table if (kind := _kind_of_worker(each))]:
        if any(worker.pid in each.pids for each in servers):
            continue
        pids = frozenset(table.tree(worker.pid))
        owners = [each for each in servers if each.kind == kind and each.launch.has_detached_workers]
        owners.sort(key=lambda each: each.top.container_id != worker.container_id)
        if owners:
            servers[servers.index(owners[0])] = replace(owners[0], pids=owners[0].pids | pids)
        else:
            servers.append(Sighting(kind, worker, pids, Launch(speaks_http=False, has_detached_workers=True)))
    return servers


def _with_container(sighting: Sighting, table: ProcessTable, containers: Containers) -> Sighting:
    if (container_id := sighting.top.container_id) is None:
        return sighting
    return replace(sighting, container=containers.get(container_id), is_apart=_was_started_apart(sighting.top, table))


def _was_started_apart(top: Process, table: ProcessTable) -> bool:
    """Whether something other than its container's own command started it."""
    inside = (each for each in table if each.container_id == top.container_id)
    init = min(inside, key=lambda each: (each.id.start_ticks, each.pid))
    above = [each for each in table.ancestors(top) if each.container_id == top.container_id]
    if top == init:
        return False
    if init not in above or any(takes_typed_commands(each.command) for each in above):
        return True
    # The first process adopts what a `docker exec` leaves behind, but that keeps its own session.
    leads_its_session = top.session_id in (each.pid for each in (top, *above))  # as under a supervisor
    return top.session_id != init.session_id and (only_idles(init.command) or not leads_its_session)
