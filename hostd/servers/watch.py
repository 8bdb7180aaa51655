"""Keeps the list of servers: adds those that appear, and asks each how it is."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import replace
from itertools import chain, count
from urllib.parse import urlsplit

import aiohttp

from hostd.config import Config
from hostd.config.services import PORT
from hostd.core.clock import Clock
from hostd.core.leases import Container, ProcessId
from hostd.machine import network, procfs
from hostd.machine.containers import engine
from hostd.machine.containers.directory import ContainerDirectory
from hostd.machine.threads import in_daemon_thread
from hostd.servers.activity import Activity, Sample
from hostd.servers.addresses import can_be_asked, local_url, own_url
from hostd.servers.health import Health
from hostd.servers.killing import Target, target_of
from hostd.servers.matching import Whereabouts
from hostd.servers.observing import cpu_s, observe
from hostd.servers.protocol import Memory, Observation
from hostd.servers.server import Server
from hostd.servers.service import Measured, Observed
from hostd.servers.sighting import Sighting

_STARTING_POLL_S = 0.5
_POLL_S = 5.0  # each poll is two lines in vLLM's own log
_SHORTEST_POLL_S = 0.25
_FORGET_AFTER_S = 3600.0
_STARTING_EMPTY = (Memory.ON_REQUEST, Memory.CACHE)


class ServerWatch:
    def __init__(
        self,
        config: Config,
        clock: Clock,
        on_change: Callable[[], None] = lambda: None,
        activity_of: Callable[[str], Activity] | None = None,  # a configured service
        weigh: Callable[[Sighting], Awaitable[int | None]] | None = None,  # the model that a server is loading
    ) -> None:
        self._weigh = weigh
        self._start_timeout_s = config.start_timeout
        self._clock = clock
        self._on_change = on_change
        self._polls: dict[str, asyncio.Task[None]] = {}
        self._polled_at: dict[str, float] = {}
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))
        self._wrappers: dict[str, ProcessId | None] = {}
        self._ports: dict[str, int | None] = {}
        self._containers: dict[str, Container] = {}  # those that the config names
        self.directory = ContainerDirectory(on_change)
        self.servers: dict[str, Observed] = {}
        for name, each in config.services.items():
            health = Health(each.start_timeout or config.start_timeout)
            activity = activity_of(name) if activity_of else Activity(clock)
            self.servers[name] = Observed(name, each.kind, health, activity, each, each.url)

    def note_spawn(self, name: str, wrapper: ProcessId | None, port: int | None) -> None:
        """Take in where hostd runs a service's command, or will."""
        self._wrappers[name], self._ports[name] = wrapper, port
        self.servers[name] = replace(self.servers[name], url=self._url_of(self.servers[name]))
        self._on_change()

    def whereabouts(self) -> dict[str, Whereabouts]:
        return {
            name: Whereabouts(self._live_url(each), self._containers.get(name), self._wrappers.get(name))
            for name, each in self.servers.items()
            if each.config
        }

    def target(self, name: str) -> Target:
        """Return all that a server runs in, as of the latest reading."""
        sightings = {each.name: each.measured.sighting for each in self.servers.values() if each.measured}
        return target_of(sightings.pop(name, None), self._container_of(name), sightings.values())

    def _container_of(self, name: str) -> Container | None:
        if (measured := self.servers[name].measured) is None:
            return None
        return measured.sighting.container.container if measured.sighting.container else self._containers.get(name)

    def update(self, found: Iterable[Measured], containers: Mapping[str, ProcessId]) -> None:
        """Take in the servers that a reading found, and each container's oldest process. Start what polls are due."""
        now = self._clock.monotonic()
        present: dict[str, Measured] = {}
        # Known processes first, so that a newcomer on the same port cannot take over their entry.
        for measured in sorted(found, key=lambda each: self._known(each.sighting) is None):
            present[self._name_for(measured.sighting, taken=present)] = measured
        self.directory.update(containers if self.servers else {})
        for name, earlier in list(self.servers.items()):
            server = self.servers[name] = self._seeing(earlier, present.get(name), now)
            was_taken_in = earlier.health.process and not server.measured and procfs.is_alive(earlier.health.process)
            if not server.config and (was_taken_in or now - server.health.last_seen_at > _FORGET_AFTER_S):
                self._forget(name)
            else:
                self._poll_if_due(name, _STARTING_POLL_S if server.health.state(now) == "starting" else _POLL_S)

    async def refresh(self) -> None:
        """Ask every server now. Cancelling this leaves the polls running."""
        for name in self.servers:
            self._poll_if_due(name, _SHORTEST_POLL_S)
        if self._polls:
            await asyncio.wait(self._polls.values())

    async def ask(self, name: str) -> Observed:
        """Return the server once a poll that began after this call has ended."""
        if earlier := self._polls.get(name):
            await asyncio.wait([earlier])
        self._poll_if_due(name, 0)
        await asyncio.wait([self._polls[name]])
        return self.servers[name]

    def api_of(self, name: str) -> Server:
        server = self.servers[name]
        return Server(self._session, server.url or "", server.config)

    async def close(self) -> None:
        for poll in self._polls.values():
            poll.cancel()
        await asyncio.gather(*self._polls.values(), return_exceptions=True)
        await self._session.close()
        await self.directory.close()

    def _forget(self, name: str) -> None:
        if poll := self._polls.pop(name, None):
            poll.cancel()
        del self.servers[name]

    def _url_of(self, server: Observed) -> str | None:
        """A command that is running stays on the port that it was given, whatever the config says since."""
        config, port = server.config, self._ports.get(server.name)
        assert config
        if not (config.url or config.mentions(PORT)):
            return None
        if port is None or (config.url and (port == urlsplit(config.url).port or not self._is_spawned(server.name))):
            return config.url
        return local_url(server.adapter.launch_in(config.own_command), port)

    def _is_spawned(self, name: str) -> bool:
        wrapper = self._wrappers.get(name)
        return wrapper is not None and procfs.is_alive(wrapper)

    def _live_url(self, server: Observed) -> str | None:
        """A port that hostd picked is the service's only while its command runs, unless that may return early."""
        config = server.config
        is_its_own = config is None or config.url or config.start_command or self._is_spawned(server.name)
        return server.url if is_its_own else None

    def _known(self, sighting: Sighting) -> str | None:
        unconfigured = (each for each in self.servers.values() if not each.config)
        return next((each.name for each in unconfigured if each.health.process == sighting.top.id), None)

    def _name_for(self, sighting: Sighting, taken: Collection[str]) -> str:
        if known := sighting.configured_as or self._known(sighting):
            return known
        for each in self.servers.values():
            if not each.config and each.name not in taken and (each.kind, each.port) == (sighting.kind, sighting.port):
                return each.name
        names = chain([sighting.kind], (f"{sighting.kind}-{number}" for number in count(2)))
        name = next(name for name in names if name not in self.servers)
        health = Health(self._start_timeout_s)
        self.servers[name] = Observed(name, sighting.kind, health, Activity(self._clock), port=sighting.port)
        return name

    def _seeing(self, server: Observed, measured: Measured | None, now: float) -> Observed:
        top = measured.sighting.top.id if measured else None
        if top != server.health.process:
            self._polled_at.pop(server.name, None)
            server = replace(server, is_weighed=False, model_bytes=None)
            server = replace(server, url=self._url_of(server)) if server.config else server
        if measured and not server.config and _place(measured) != _place(server.measured):
            server = replace(server, url=own_url(measured.sighting))
        server = replace(server, measured=measured)
        health = server.health.seeing(top, age_s := procfs.age_s(top) if top else 0, now)
        if top:
            health = health.holding(server.held.total(), age_s, now)
        if measured and not _is_asked(server):
            starts_empty = server.adapter.memory_of(measured.sighting.top.command) in _STARTING_EMPTY
            health = health.hearing(Observation(), now) if starts_empty else health.judging_by_growth(now)
        return replace(server, health=health)

    def _poll_if_due(self, name: str, interval_s: float) -> None:
        now = self._clock.monotonic()
        is_due = name not in self._polled_at or now - self._polled_at[name] >= interval_s
        if is_due and name not in self._polls and (self.servers[name].config or self.servers[name].measured):
            self._polled_at[name] = now
            self._polls[name] = asyncio.create_task(self._poll(name), name=f"poll {name}")

    async def _poll(self, name: str) -> None:
        try:
            await self._locate_container(self.servers[name])
            if _is_asked(self.servers[name]):
                await self._ask_server(self.servers[name])
            await self._weigh_if_loading(self.servers[name])
        finally:
            self._polls.pop(name, None)

    async def _ask_server(self, asked: Observed) -> None:
        api, name = self.api_of(asked.name) if self._live_url(asked) else None, asked.name
        observation = None if self._is_second_on_its_url(asked) else await observe(asked, api, self._clock.monotonic())
        if observation and asked.health.observation is None:
            await self._note_exposure(asked)
        server, now = self.servers[name], self._clock.monotonic()
        if server.health.process == asked.health.process:  # else the answer was its predecessor's
            self.servers[name] = replace(server, health=server.health.hearing(observation, now))
            server.activity.note_sample(Sample(now, observation, cpu_s(server)) if observation else None)
            is_lost = observation is None and server.health.observation  # only a reading tells if it has exited
            if is_lost or self.servers[name].health.state(now) != server.health.state(now):
                self._on_change()

    async def _weigh_if_loading(self, server: Observed) -> None:
        if not (server.measured and server.awaits_weighing and server.health.observation is None):
            return
        if self._is_spawned(server.name):  # hostd sized it before it started it
            model_bytes = None
        elif server.measured.sighting.top.container_id not in (None, *self.directory.by_id):
            return  # its volumes are not known yet
        else:
            container = self.directory.by_id.get(server.measured.sighting.top.container_id or "")
            sighting = replace(server.measured.sighting, container=container)
            model_bytes = await self._weigh(sighting) if self._weigh else None
        if self.servers[server.name].health.process == server.health.process:
            self.servers[server.name] = replace(self.servers[server.name], is_weighed=True, model_bytes=model_bytes)
            self._on_change()

    async def _locate_container(self, server: Observed) -> None:
        known = self._containers.get(server.name)
        if not server.config or not server.config.container or (known and procfs.is_alive(known.init)):
            return
        if container := await engine.find_running(server.config.container):
            self._containers[server.name] = container
            self._on_change()

    async def _note_exposure(self, server: Observed) -> None:
        port = urlsplit(server.url or "").port
        if port and server.config and server.config.is_managed:
            host = await in_daemon_thread(lambda: network.exposed_host(port))
            self.servers[server.name] = replace(self.servers[server.name], exposed_host=host)

    def _is_second_on_its_url(self, server: Observed) -> bool:
        """Then any answer is the first server's, and this one is still starting."""
        mine = server.health.process
        others = (each.health.process for each in self.servers.values() if each.url == server.url and server.url)
        return mine is not None and any(other and other.start_ticks < mine.start_ticks for other in others)


def _is_asked(server: Observed) -> bool:
    if server.config:
        return server.launch.speaks_http
    return bool(server.measured and can_be_asked(server.measured.sighting))


def _place(measured: Measured | None) -> object:
    return measured and (measured.sighting.top.id, measured.sighting.container)
