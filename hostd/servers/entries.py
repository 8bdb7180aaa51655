"""A service's entry in the config: completing it from its command, and finding the mistakes that are left."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from hostd._validation import Problem
from hostd.config import Config
from hostd.config.services import GENERIC, PORT, ServiceConfig
from hostd.servers.adapters import adapters
from hostd.servers.command_lines import as_process
from hostd.servers.discovery import local_url


def completed(entry: ServiceConfig) -> ServiceConfig:
    """Return it with a kind, and with either a URL or a place in its command for the port that hostd picks."""
    if not entry.command:
        return entry
    process = as_process(entry.command)
    recognised = [kind for kind, adapter in adapters().items() if adapter.recognise(process)]
    kind = entry.kind if "kind" in entry.model_fields_set else next(iter(recognised), GENERIC)
    entry, adapter = entry.model_copy(update={"kind": kind}), adapters()[kind]
    if entry.url or entry.mentions(PORT):
        return entry
    launch = adapter.launch_in(process.command)
    if port := launch.port or adapter.port_in(entry.env):
        return entry.model_copy(update={"url": local_url(launch, port)})
    if kind not in recognised:
        return entry
    on_loopback = [] if launch.host else ["--host", "127.0.0.1"]
    return entry.model_copy(update={"command": [*process.command, *on_loopback, "--port", PORT]})


def mistakes_in_services(config: Config) -> Iterator[Problem]:
    owners = {name: name for name in config.services}
    for name, entry in config.services.items():
        for key, mistake in _mistakes(entry, config):
            yield ("services", name, key), mistake
        for alias in entry.aliases:
            if owners.setdefault(alias, name) != name:
                yield ("services", name, "aliases"), f"{alias} names the service {owners[alias]} too; keep one of them"
    yield from _shared_addresses(config)


def _shared_addresses(config: Config) -> Iterator[Problem]:
    """Either service would pass for ready while the other ran, and the wrong model would answer."""
    first_at: dict[str, str] = {}
    for name, entry in config.services.items():
        if entry.kind in adapters() and (url := completed(entry).url):
            first = first_at.setdefault(url.replace("//localhost", "//127.0.0.1"), name)
            if first != name and (entry.on_demand or config.services[first].on_demand):
                fix = f'give it another port, or write "{PORT}" where its command has the port'
                yield ("services", name), f"answers at {url}, as {first} does; {fix}"


def _mistakes(entry: ServiceConfig, config: Config) -> Iterator[tuple[str, str]]:
    if entry.kind not in adapters():
        yield "kind", f"should be one of {', '.join(adapters())}"
        return
    if not entry.command:
        yield from ((key, "is required; add it") for key in ("kind", "url") if key not in entry.model_fields_set)
        if not entry.url:
            return
    entry = completed(entry)
    if not (entry.url or entry.mentions(PORT)):
        yield "command", f'does not say which port it serves on; write "{PORT}" where the port goes, or add url'
    if entry.url and entry.mentions(PORT) and urlsplit(entry.url).port is None:
        yield "url", f"has no port for {PORT} to stand for; add one, or remove url"
    if entry.health and entry.kind != GENERIC:
        yield "health", f"is for a generic server, and hostd knows how to ask {entry.kind}; remove it"
    url, gateway = urlsplit(entry.url or ""), config.gateway
    if gateway and gateway.port == url.port and url.hostname in (gateway.host, "localhost"):
        yield "url", "is on the gateway's own port; give the gateway another"
