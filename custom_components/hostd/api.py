"""A client for hostd's HTTP API. It knows nothing of Home Assistant."""

import hashlib
import hmac
import json
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from ipaddress import ip_address
from typing import Any, cast
from urllib.parse import quote

from aiohttp import ClientError, ClientPayloadError, ClientResponse, ClientSession, ClientTimeout, hdrs
from yarl import URL

from .replies import Fit, Job, Lease, Preset, Status, Wake

RECENT_JOBS = 100

_MOST_JOBS = 1000
_LARGEST_PROOF_BYTES = 1024
_REQUEST_TIMEOUT = ClientTimeout(total=15)
_STREAM_TIMEOUT = ClientTimeout(connect=10, sock_read=35)  # a quiet stream still speaks every 15 s

type Event = tuple[str, Any]


class HostdError(Exception):
    """Anything that went wrong between here and the box."""


class HostdConnectionError(HostdError):
    """The box does not answer."""


class HostdUnsupportedError(HostdError):
    """What answers is not hostd, or is too old."""


class HostdUnprovedError(HostdError):
    """What answers did not prove that it knows the token, so it was not sent the token."""


class HostdAuthError(HostdError):
    """The token is wrong, or was revoked."""


class HostdForbiddenError(HostdError):
    """The token may not do this."""


class HostdRequestError(HostdError):
    """The request is malformed, or asks for what can never be."""


class HostdNotFoundError(HostdRequestError):
    """There is no such job, hold, preset or service."""


_ERRORS: dict[int, type[HostdError]] = {
    HTTPStatus.UNAUTHORIZED: HostdAuthError,
    HTTPStatus.FORBIDDEN: HostdForbiddenError,
    HTTPStatus.NOT_FOUND: HostdNotFoundError,
    HTTPStatus.UNPROCESSABLE_ENTITY: HostdRequestError,
}


class HostdClient:
    """One box. Every call raises a HostdError, in hostd's own words where it gave any."""

    def __init__(self, session: ClientSession, url: str, token: str, *, needs_proof: bool = False) -> None:
        """Borrow a session. With `needs_proof`, the host must be an IP address, and proves itself before each call."""
        self._session = session
        self._url = URL(url)
        self._token = token
        self._needs_proof = needs_proof

    async def status(self) -> Status:
        """Return the state of the whole box."""
        return self._as_status(await self._call("GET", "status"))

    async def presets(self) -> list[Preset]:
        """Return the presets in the box's config."""
        return cast(list[Preset], (await self._call("GET", "presets"))["presets"])

    async def jobs(self) -> list[Job]:
        """Return the unfinished jobs, and the recent ones."""
        queries = [{"state": state, "limit": str(_MOST_JOBS)} for state in ("queued", "running")]
        pages = [await self._call("GET", "jobs", query=query) for query in (*queries, {"limit": str(RECENT_JOBS)})]
        return list({job["id"]: job for page in pages for job in page["jobs"]}.values())

    async def job(self, job_id: str) -> Job:
        """Return one job."""
        return cast(Job, await self._call("GET", "jobs", job_id))

    async def run_preset(self, name: str, params: Mapping[str, Any]) -> Job:
        """Queue a preset's job."""
        return cast(Job, await self._call("POST", "jobs", body={"preset": name, "params": params}))

    async def cancel(self, job_id: str) -> Job:
        """Cancel a job, which may take a while to stop."""
        return cast(Job, await self._call("DELETE", "jobs", job_id))

    async def hold(self, memory: str, gpu_memory: str | None, duration_s: float, name: str) -> Lease:
        """Keep memory from being granted."""
        body = {"memory": memory, "gpu_memory": gpu_memory, "duration": duration_s, "name": name}
        return cast(Lease, await self._call("POST", "holds", body=body))

    async def release(self, hold_id: str) -> None:
        """End a hold early."""
        await self._call("DELETE", "leases", hold_id)

    async def fit(self, memory: str, gpu_memory: str | None) -> Fit:
        """Ask whether a claim would be granted."""
        return cast(Fit, await self._call("POST", "fit", body={"memory": memory, "gpu_memory": gpu_memory}))

    async def set_paused(self, paused: bool) -> None:
        """Pause or resume admissions."""
        await self._call("POST", "pause" if paused else "resume")

    async def control(self, service: str, action: str) -> None:
        """Begin to start, stop, restart, sleep or wake a service."""
        await self._call("POST", "services", service, action)

    async def wake_now(self, service: str) -> Wake:
        """Begin to wake a service, and keep it up for an hour."""
        return cast(Wake, await self._call("POST", "services", service, "wake", body={"now": True}))

    @asynccontextmanager
    async def events(self) -> AsyncIterator[tuple[Status, AsyncIterator[Event]]]:
        """Subscribe. Yield the present status, and every event after it. They end only with an error."""
        async with self._request("GET", ("events",), _STREAM_TIMEOUT, {"status": "true"}) as response:
            events = _read_events(response)
            while (first := await anext(events))[0] != "status":
                continue
            yield self._as_status(first[1]), events

    def _as_status(self, reply: object) -> Status:
        if not isinstance(reply, dict) or not reply.keys() >= Status.__required_keys__:
            raise HostdUnsupportedError(f"{self._url} is not hostd, or is an older one")
        return cast(Status, reply)

    async def _demand_proof(self) -> None:
        """Raise unless the box at this very address knows the token. Nothing that is sent can be used as the token."""
        challenge = secrets.token_hex(32)
        address = ip_address((self._url.host or "").partition("%")[0])

        def signature(signer: str) -> str:
            text = f"hostd {signer} {challenge} {address} {self._url.port}"
            return hmac.new(hashlib.sha256(self._token.encode()).digest(), text.encode(), "sha256").hexdigest()

        url, body = self._url / "v1/sign-in/proof", {"challenge": challenge, "signature": signature("caller")}
        async with self._session.post(url, json=body, timeout=_REQUEST_TIMEOUT, allow_redirects=False) as response:
            if response.status == HTTPStatus.FORBIDDEN:
                raise HostdAuthError(f"{self._url} does not know the token")
            with suppress(ValueError, LookupError, TypeError):
                is_small = (response.content_length or _LARGEST_PROOF_BYTES) < _LARGEST_PROOF_BYTES
                if is_small and hmac.compare_digest(json.loads(await response.read())["signature"], signature("box")):
                    return
        raise HostdUnprovedError(f"{self._url} did not prove that it is the box")

    async def _call(self, method: str, *path: str, query: dict[str, str] | None = None, body: Any = None) -> Any:
        async with self._request(method, path, _REQUEST_TIMEOUT, query, body) as response:
            return await response.json(content_type=None)

    @asynccontextmanager
    async def _request(
        self, method: str, path: tuple[str, ...], limits: ClientTimeout, query: dict[str, str] | None, body: Any = None
    ) -> AsyncIterator[ClientResponse]:
        if not (self._token.isascii() and self._token.isprintable()):
            raise HostdAuthError("the token holds characters that no token has")
        url = self._url.joinpath("v1", *(quote(part, safe="") for part in path), encoded=True)
        headers = {hdrs.AUTHORIZATION: f"Bearer {self._token}"}
        try:
            if self._needs_proof:
                await self._demand_proof()
            async with self._session.request(
                method, url, params=query, json=body, headers=headers, timeout=limits, allow_redirects=False
            ) as response:
                if response.content_type == "application/problem+json":
                    problem = await response.json()
                    raise _ERRORS.get(response.status, HostdError)(problem.get("detail", response.reason))
                if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:  # from a proxy, while the box is away
                    raise HostdConnectionError(f"{self._url} answered {response.status}")
                if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                    raise HostdUnsupportedError(f"{self._url} answered {response.status}, and not as hostd does")
                yield response
        except (ClientError, TimeoutError) as error:
            raise HostdConnectionError(str(error) or "no answer in time") from error
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise HostdUnsupportedError(f"{self._url} did not answer with JSON") from error


async def _read_events(response: ClientResponse) -> AsyncIterator[Event]:
    """Split the stream here, because a job's command can be longer than aiohttp lets a line be."""
    unfinished = b""
    with suppress(ClientPayloadError):  # a daemon that stops does not finish its reply
        async for chunk in response.content.iter_any():
            *messages, unfinished = (unfinished + chunk).split(b"\n\n")
            for message in messages:
                fields = dict(line.partition(b": ")[::2] for line in message.split(b"\n"))
                if b"event" in fields:
                    yield fields[b"event"].decode(), json.loads(fields[b"data"])
    raise HostdConnectionError("the box ended the event stream")
