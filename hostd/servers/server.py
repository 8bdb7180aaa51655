"""Calling a model server's HTTP API, with errors that an owner can act on."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from hostd.config.services import ServiceConfig
from hostd.machine import network

_READ_TIMEOUT_S = 3.0
_FIRST_POLL_S, _POLL_GROWTH, _LONGEST_POLL_S = 0.02, 1.05, 0.25
_QUOTED_CHARACTERS = 200


class ServiceError(Exception):
    """A server, or what manages it, did not do as asked."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # of its HTTP reply; None if there was none


class DisturbedError(ServiceError):
    """A start failed only because a neighbour freed memory while the server was measuring it."""


@dataclass(frozen=True)
class Server:
    session: aiohttp.ClientSession
    url: str
    config: ServiceConfig | None = None

    async def text(self, path: str) -> str:
        return await self._call("GET", path, None, _READ_TIMEOUT_S)

    async def get(self, path: str) -> Any:
        return self._parsed(path, await self.text(path))

    async def post(self, path: str, body: object = None) -> Any:
        """This may take as long as a model takes to load, so the caller sets the time limit."""
        return self._parsed(path, await self._call("POST", path, body, None))

    def api_key(self) -> str | None:
        if self.config and self.config.api_key_env:
            if not os.environ.get(self.config.api_key_env):
                raise ServiceError(f"{self.config.api_key_env} is not set for the daemon; set it, or use api_key_file")
            return os.environ[self.config.api_key_env].strip()
        if self.config and self.config.api_key_file:
            return _key_in(Path(self.config.api_key_file))
        return None

    @property
    def checks_certificate(self) -> bool:
        """A local server's certificate never names 127.0.0.1, but a key must not go to an impostor elsewhere."""
        has_key = bool(self.config and (self.config.api_key_file or self.config.api_key_env))
        return has_key and not network.is_loopback(urlsplit(self.url).hostname or "")

    async def _call(self, method: str, path: str, body: object, timeout_s: float | None) -> str:
        key = None
        with suppress(ServiceError):  # health needs no key, so a missing one matters only once it is asked for
            key = self.api_key()
        try:
            async with self.session.request(
                method,
                self.url + path,
                json=body,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                allow_redirects=False,
                ssl=self.checks_certificate,
                timeout=aiohttp.ClientTimeout(total=timeout_s),
            ) as response:
                text = await response.text(errors="replace")
        except (aiohttp.ClientError, TimeoutError):
            raise ServiceError(f"{self.url} does not answer") from None
        if response.status == HTTPStatus.UNAUTHORIZED:
            fix = "check the key" if self.api_key() else "set api_key_file or api_key_env for it"
            raise ServiceError(f"{self.url} wants an API key for {path}; {fix}", response.status)
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            said = " ".join(text.split())[:_QUOTED_CHARACTERS]
            raise ServiceError(f"{method} {path} gave {response.status} {said}".strip(), response.status)
        return text

    def _parsed(self, path: str, text: str) -> Any:
        try:
            return json.loads(text or "null")
        except ValueError:
            raise ServiceError(f"{self.url}{path} did not answer in JSON; check the service's kind", 200) from None


@contextmanager
def expecting_json() -> Iterator[None]:
    """Around code that picks replies apart, since anything may be listening at a URL."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ServiceError(
            f"it answered in a shape that hostd does not know ({error!r}); check its kind", 200
        ) from None


async def poll_until(condition: Callable[[], Awaitable[object]]) -> None:
    """Ask often at first, since a caller may be waiting, and less often as the wait goes on."""
    gap_s = _FIRST_POLL_S
    while not await condition():
        await asyncio.sleep(gap_s)
        gap_s = min(gap_s * _POLL_GROWTH, _LONGEST_POLL_S)


def _key_in(file: Path) -> str:
    try:
        key = file.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise ServiceError(f"cannot read {file}: {error.strerror}; check api_key_file") from None
    if not (key and key.isascii() and key.isprintable()):
        raise ServiceError(f"{file} should hold the API key alone, on one line of UTF-8 text")
    return key
