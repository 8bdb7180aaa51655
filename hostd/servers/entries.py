"""A service's entry in the config: completing it from its command, and finding the mistakes that are left."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from string import Template
from urllib.parse import urlsplit

from hostd._validation import Problem
from hostd.config import Config
from hostd.config.clashes import clashes
from hostd.config.services import GENERIC, PORT, ServiceConfig
from hostd.machine.containers.calls import EngineCall
from hostd.machine.threads import start_daemon_thread
from hostd.servers.adapters import adapters
from hostd.servers.addresses import local_url
from hostd.servers.command_lines import long_options
from hostd.servers.launchers.compose import ComposeLauncher
from hostd.servers.protocol import Adapter, Launch
from hostd.servers.server import ServiceError
from hostd.servers.wrapped import container_call


def completed(entry: ServiceConfig) -> ServiceConfig:
    """Return it with a kind, and with either a URL or a place in its command for the port that hostd picks."""
    command = _command_of(entry)
    if not command or entry.kind not in adapters():
        return entry
    recognised = (kind for kind, adapter in adapters().items() if adapter.command_in(command))
    kind = entry.kind if "kind" in entry.model_fields_set else next(recognised, GENERIC)
    entry = entry.model_copy(update={"kind": kind})
    if entry.url or entry.mentions(PORT):
        return entry
    return entry.model_copy(update=_address(entry, command, adapters()[kind]))


def has_no_address(entry: ServiceConfig) -> bool:
    """Whether a completed entry lacks the port that hostd would ask it at."""
    is_on_no_port = not entry.in_gateway and entry.kind != GENERIC
    return not (entry.url or entry.mentions(PORT) or is_on_no_port)


def _command_of(entry: ServiceConfig) -> tuple[str, ...]:
    """A compose file that cannot be read just now spoils only its own service, whose start then says why."""
    if entry.compose and not {"kind", "url"} <= entry.model_fields_set:
        launcher = ComposeLauncher(entry.compose)
        with suppress(ServiceError):  # in a thread, since this one may have a loop running already
            return start_daemon_thread(lambda: asyncio.run(launcher.check_start())).result()
    return entry.own_command


def _address(entry: ServiceConfig, command: tuple[str, ...], adapter: Adapter) -> Mapping[str, object]:
    call = container_call(command)
    environment = call.environment if call else entry.env
    filled = [Template(word).safe_substitute(entry.env | environment) for word in command]
    launch, own = adapter.launch_in(filled), adapter.command_in(command)
    if not launch.speaks_http:
        return {"in_gateway": False}
    if launch.port is None and "port" in long_options(own or ()):
        return {}  # it is a variable's, which hostd does not know
    port = launch.port or adapter.port_in(environment)
    if not port and own and not call and entry.command and command[-len(own) :] == own:
        return {"command": [*command, *([] if launch.host else ["--host", "127.0.0.1"]), "--port", PORT]}
    port = port or (adapter.default_port if own else None)
    if call and call.verb == "run" and "host" not in call.values("network", "net"):
        return _published_address(call, launch, port)
    return {"url": local_url(launch, port)} if port else {}


def _published_address(call: EngineCall, launch: Launch, own_port: int | None) -> Mapping[str, object]:
    published = [each for each in call.published if each.outside.isdecimal()]
    published = [each for each in published if own_port is None or each.inside == str(own_port)]
    if len({each.outside for each in published}) != 1:
        return {}
    return {"url": local_url(replace(launch, host=published[0].host), int(published[0].outside))}


def with_completed_services(config: Config) -> Config:
    return config.model_copy(update={"services": {name: completed(each) for name, each in config.services.items()}})


def mistakes_in_services(config: Config) -> Iterator[Problem]:
    """Its services must have been completed."""
    owners = {name: name for name in config.services}
    for name, entry in config.services.items():
        for key, mistake in _mistakes(entry):
            yield ("services", name, key), mistake
        for alias in entry.aliases:
            if owners.setdefault(alias, name) != name:
                yield ("services", name, "aliases"), f"{alias} names the service {owners[alias]} too; keep one of them"
    yield from clashes(config)


def _mistakes(entry: ServiceConfig) -> Iterator[tuple[str, str]]:
    if entry.kind not in adapters():
        yield "kind", f"should be one of {', '.join(adapters())}"
        return
    if not (entry.own_command or entry.compose):
        yield from ((key, "is required; add it") for key in ("kind", "url") if key not in entry.model_fields_set)
    elif has_no_address(entry) and not entry.compose:
        key = "command" if entry.command else "start_command"
        yield key, f'does not say which port it serves on; write "{PORT}" where the port goes, or add url'
    if entry.url and entry.mentions(PORT) and urlsplit(entry.url).port is None:
        yield "url", f"has no port for {PORT} to stand for; add one, or remove url"
    if entry.health and entry.kind != GENERIC:
        yield "health", f"is for a generic server, and hostd knows how to ask {entry.kind}; remove it"
