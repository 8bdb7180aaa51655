"""A server as the table of processes shows it."""

from dataclasses import dataclass

from hostd.machine.containers.engine import Description
from hostd.machine.processes import Process
from hostd.servers.adapters import adapters
from hostd.servers.protocol import Launch


@dataclass(frozen=True)
class Sighting:
    kind: str
    top: Process
    pids: frozenset[int]
    launch: Launch
    configured_as: str | None = None
    container: Description | None = None
    is_apart: bool = False  # it is in a container whose own command did not start it, as after `docker exec`
    is_launcher: bool = False  # these are the processes of the service's command, and none is known to be the server

    @property
    def port(self) -> int | None:
        return self.launch.port or (adapters()[self.kind].default_port if self.launch.speaks_http else None)
