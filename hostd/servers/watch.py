"""Keeps the list of services: adds those that appear, and asks each how it is."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from http import HTTPStatus
from itertools import chain, count

import aiohttp
import psutil

from hostd.config import Config
from hostd.core.leases import Container
from hostd.machine import docker, network, procfs
from hostd.servers.activity import Sample
from hostd.servers.discovery import Sighting, own_url
from hostd.servers.health import Lifecycle
from hostd.servers.protocol import Observation
from hostd.servers.server import Server, ServiceError, expecting_json
from hostd.servers.service import Measured, Service

_STARTING_POLL_S = 0.5
_POLL_S = 5.0  # each poll is two lines in vLLM's own log
_SHORTEST_POLL_S = 0.25
_FORGET_AFTER_S = 3600.0


class ServiceWatch:
    def __init__(self, config: Config, on_change: Callable[[], None]) -> None:
        self._start_timeout_s = config.start_timeout
        self._on_change = on_change
        self._polls: dict[str, asyncio.Task[None]] = {}
        self._polled_at: dict[str, float] = {}
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))
        self.containers: dict[str, Container] = {}
        self.services = {
            name: Service(name, each.kind, Lifecycle(each.start_timeout or config.start_timeout), each, each.url)
            for name, each in config.services.items()
        }

    def update(self, found: Iterable[Measured]) -> None:
        """Take in the servers that a reading found, and start the polls that are due."""
        now = time.monotonic()
        present: dict[str, Measured] = {}
        # Known processes first, so that a newcomer on the same port cannot take over their entry.
        for measured in sorted(found, key=lambda each: self._known(each.sighting) is None):
            present[self._service_for(measured.sighting, taken=present).name] = measured
        for service in list(self.services.values()):
            service.measured = present.get(service.name)
            self._note_process(service, now)
            if not service.config and service.lifecycle.absent_s(now) > _FORGET_AFTER_S:
                del self.services[service.name]
            else:
                self._poll_if_due(service, _STARTING_POLL_S if service.lifecycle.state(now) == "starting" else _POLL_S)

    async def refresh(self) -> None:
        """Ask every service now. Cancelling this leaves the polls running."""
        for service in self.services.values():
            self._poll_if_due(service, _SHORTEST_POLL_S)
        if self._polls:
            await asyncio.wait(self._polls.values())

    async def ask(self, service: Service) -> None:
        """Return once a poll that began after this call has ended."""
        if earlier := self._polls.get(service.name):
            await asyncio.wait([earlier])
        self._poll_if_due(service, 0)
        await asyncio.wait([self._polls[service.name]])

    def server(self, service: Service) -> Server:
        assert service.url
        return Server(self._session, service.url, service.config)

    async def close(self) -> None:
        for poll in self._polls.values():
            poll.cancel()
        await asyncio.gather(*self._polls.values(), return_exceptions=True)
        await self._session.close()

    def _known(self, sighting: Sighting) -> Service | None:
        unconfigured = (each for each in self.services.values() if not each.config)
        return next((each for each in unconfigured if each.lifecycle.process == sighting.top.id), None)

    def _service_for(self, sighting: Sighting, taken: Collection[str]) -> Service:
        if sighting.configured_as:
            return self.services[sighting.configured_as]
        if known := self._known(sighting):
            return known
        for each in self.services.values():
            if not each.config and each.name not in taken and (each.kind, each.port) == (sighting.kind, sighting.port):
                return each
        names = chain([sighting.kind], (f"{sighting.kind}-{number}" for number in count(2)))
        name = next(name for name in names if name not in self.services)
        self.services[name] = Service(name, sighting.kind, Lifecycle(self._start_timeout_s), port=sighting.port)
        return self.services[name]

    def _note_process(self, service: Service, now: float) -> None:
        top = service.measured.sighting.top.id if service.measured else None
        if top != service.lifecycle.process:
            self._polled_at.pop(service.name, None)
            if service.measured and not service.config:
                service.url = own_url(service.measured.sighting)
        service.lifecycle.saw(top, procfs.age_s(top) if top else 0, now)
        if top and not _is_polled(service):
            service.lifecycle.heard(Observation(), now)  # known by its process alone

    def _poll_if_due(self, service: Service, interval_s: float) -> None:
        now = time.monotonic()
        is_due = service.name not in self._polled_at or now - self._polled_at[service.name] >= interval_s
        if is_due and service.name not in self._polls and _is_polled(service):
            self._polled_at[service.name] = now
            self._polls[service.name] = asyncio.create_task(self._poll(service), name=f"poll {service.name}")

    async def _poll(self, service: Service) -> None:
        try:
            await self._locate_container(service)
            process = service.lifecycle.process
            observation = await self._observe(service)
            if process == service.lifecycle.process:  # else the answer was its predecessor's
                now = time.monotonic()
                before = service.lifecycle.state(now)
                service.lifecycle.heard(observation, now)
                service.activity.note_sample(Sample(now, observation, _cpu_s(service)) if observation else None)
                if service.lifecycle.state(now) != before:
                    self._on_change()
        finally:
            del self._polls[service.name]

    async def _locate_container(self, service: Service) -> None:
        known = self.containers.get(service.name)
        if not service.config or not service.config.container or (known and procfs.is_alive(known.init)):
            return
        if container := await docker.find_running(service.config.container):
            self.containers[service.name] = container
            self._on_change()

    def _is_second_on_its_url(self, service: Service) -> bool:
        """Then any answer is the first server's, and this one is still starting."""
        mine = service.lifecycle.process
        others = (each.lifecycle.process for each in self.services.values() if each.url == service.url and service.url)
        return mine is not None and any(other and other.start_ticks < mine.start_ticks for other in others)

    async def _observe(self, service: Service) -> Observation | None:
        if self._is_second_on_its_url(service):
            return None
        try:
            if service.url:
                with expecting_json():
                    return await service.adapter.observe(self.server(service))
        except ServiceError as error:
            if error.status:  # with 200, it is healthy and only the details were odd
                return Observation() if error.status == HTTPStatus.OK else None
        # A container's own network may be out of reach. vLLM listens only once its engine is up, so that will do.
        pid = service.measured.sighting.top.pid if service.measured else None
        if pid and service.port and network.separate_addresses(pid) is not None:
            return Observation() if network.listening_sockets(service.port, seen_by=pid) else None
        return None


def _cpu_s(service: Service) -> float:
    spent_s = 0.0
    for pid in service.measured.sighting.pids if service.measured else ():
        with suppress(psutil.Error):
            spent_s += sum(psutil.Process(pid).cpu_times()[:2])
    return spent_s


def _is_polled(service: Service) -> bool:
    return bool(service.config or (service.measured and service.adapter.DEFAULT_PORT))
