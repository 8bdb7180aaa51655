"""Where a server answers."""

from dataclasses import replace

from hostd.machine import network
from hostd.servers.adapters import adapters
from hostd.servers.protocol import Launch, Memory
from hostd.servers.sighting import Sighting

_LOOPBACK_FOR_ANY = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def can_be_asked(sighting: Sighting) -> bool:
    """Whether an unconfigured server's command line settles its port, and it has a load to be asked about."""
    loads_at_start = adapters()[sighting.kind].memory in (Memory.SHARE, Memory.MODEL)
    return loads_at_start and sighting.launch.speaks_http and sighting.port is not None


def own_url(sighting: Sighting) -> str | None:
    if not (can_be_asked(sighting) and sighting.port):
        return None
    hosts = network.separate_addresses(sighting.top.pid)
    if hosts is None:
        return local_url(sighting.launch, sighting.port)
    if port := sighting.container and sighting.container.host_port(sighting.port):
        return local_url(replace(sighting.launch, host=None), port)
    return local_url(replace(sighting.launch, host=hosts[0]), sighting.port) if hosts else None


def local_url(launch: Launch, port: int) -> str:
    host = _LOOPBACK_FOR_ANY.get(launch.host or "0.0.0.0", launch.host or "")
    return f"{'https' if launch.uses_tls else 'http'}://{network.join_host_port(host, port)}"
