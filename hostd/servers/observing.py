"""Finding out how one server is."""

from contextlib import suppress
from http import HTTPStatus

import psutil

from hostd.machine import network
from hostd.servers.protocol import Observation
from hostd.servers.server import Server, ServiceError, expecting_json
from hostd.servers.service import Observed


async def observe(server: Observed, api: Server | None, now: float) -> Observation | None:
    """Return None unless it is healthy."""
    try:
        if api:
            with expecting_json():
                return await server.adapter.observe(api)
    except ServiceError as error:
        if error.status:  # with 200, it is healthy and only the details were odd
            return Observation() if error.status == HTTPStatus.OK else None
    # A container's own network may be out of reach. Most servers listen only once they have loaded, so that will do.
    pid = server.measured.sighting.top.pid if server.measured else None
    has_loaded = not server.adapter.listens_while_loading or server.health.is_steady(now)
    if pid and server.port and has_loaded and network.separate_addresses(pid) is not None:
        return Observation() if network.listening_sockets(server.port, seen_by=pid) else None
    return None


def cpu_s(server: Observed) -> float:
    spent_s = 0.0
    for pid in server.measured.sighting.pids if server.measured and server.adapter.idles_quietly else ():
        with suppress(psutil.Error):
            spent_s += sum(psutil.Process(pid).cpu_times()[:2])
    return spent_s
