"""One service's gateway: let a request in, hold it until the server can take it, and pass it on."""

import asyncio
import time
from contextlib import nullcontext
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web

from hostd.api.gateway.entry import check_entry
from hostd.api.gateway.relay import Relay
from hostd.api.problems import PROBLEM_TYPE
from hostd.api.token_table import TokenBook
from hostd.daemon.admission.scheduler import Coordinator
from hostd.errors import ForbiddenError, HostdError, UnauthorizedError
from hostd.servers.protocol import Traffic
from hostd.servers.record import Goal
from hostd.servers.server import ServiceError

LOOK_GAP_S = 0.02
_RETRY_AFTER_S = 30


class UnavailableError(HostdError):
    code, status = "service_unavailable", 503


class _ServerFailedError(HostdError):
    code, status = "bad_gateway", 502


@dataclass(frozen=True)
class Call:
    request: web.Request
    relay: Relay
    has_token: bool
    give_up_at: float  # on waiting for memory, by `time.monotonic`

    async def forward(self) -> web.StreamResponse:
        return await self.relay.forward(self.request, has_token=self.has_token)


class Gateway:
    def __init__(self, name: str, coordinator: Coordinator, tokens: TokenBook) -> None:
        self._coordinator = coordinator
        self._tokens = tokens
        self._keeper = coordinator.services.keepers[name]
        self._service = self._keeper.service
        self._server = coordinator.watch.server(self._service)
        self._relay = Relay(self._server)

    async def close(self) -> None:
        await self._relay.close()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        try:
            token = check_entry(request, self._keeper.config, self._tokens)
            call = Call(request, self._relay, token is not None, time.monotonic() + self._keeper.config.max_wait)
            with self._tokens.in_use(token) if token else nullcontext():
                return await self._serve(call, self._classify(request))
        except ServiceError as error:
            return self._refuse(_ServerFailedError(f"{self._service.name}: {error}"))
        except HostdError as error:
            return self._refuse(error)

    async def _serve(self, call: Call, traffic: Traffic) -> web.StreamResponse:
        if traffic in (Traffic.WATCH, Traffic.WATCH_IF_AWAKE):
            if self._is_stopped or (traffic is Traffic.WATCH_IF_AWAKE and not self._is_awake):
                raise self._unavailable()
            return await call.forward()
        if traffic is Traffic.WORK or self._is_stopped:
            await self._until_awake(call)
        # Nothing is awaited between finding it awake and counting the request, so no release can come between them.
        if traffic is Traffic.WORK:
            with self._service.activity.working(is_use=True):
                return await self._work(call)
        with self._service.activity.reading():
            return await call.forward()

    async def _work(self, call: Call) -> web.StreamResponse:
        return await call.forward()

    def _classify(self, request: web.Request) -> Traffic:
        is_plain = request.raw_path.startswith("/") and not {".", ".."}.intersection(request.path.split("/"))
        traffic = self._service.adapter.classify(request.method, request.path) if is_plain else Traffic.FORBIDDEN
        if traffic is Traffic.FORBIDDEN:
            raise ForbiddenError("a gateway passes on the server's API, less its development routes; call it directly")
        return traffic

    @property
    def _is_stopped(self) -> bool:
        record = self._service.record
        return record.goal is Goal.STOPPED or bool(record.rest and record.rest.by == "stop")

    @property
    def _is_awake(self) -> bool:
        return self._service.record.goal is None and self._service.state(time.monotonic()) not in ("asleep", "starting")

    async def _until_awake(self, call: Call) -> None:
        """A start that is under way is waited out. Only a wait for memory, or a failure, runs out of time."""
        service, record = self._service, self._service.record
        while not self._is_awake:
            if record.goal is Goal.STOPPED:
                raise self._unavailable()
            if record.goal or service.state(time.monotonic()) == "asleep":
                self._keeper.want_back()
                self._keeper.try_again(after_s=_RETRY_AFTER_S)
            if time.monotonic() >= call.give_up_at and (service.reason or service.detail) and record.goal:
                service.activity.note_use()
                raise self._unavailable()
            await asyncio.sleep(LOOK_GAP_S)

    def _unavailable(self) -> UnavailableError:
        service = self._service
        if service.record.goal is Goal.STOPPED:
            return UnavailableError(f"{service.name} is stopped; 'hostd service start {service.name}' starts it")
        if service.reason:
            return UnavailableError(f"{service.name} is waiting: it {service.reason}", service.reason.describe())
        return UnavailableError(": ".join(filter(None, [f"{service.name} is asleep", service.detail])))

    def _refuse(self, error: HostdError) -> web.Response:
        problem = {"title": HTTPStatus(error.status).phrase, "status": error.status, "code": error.code}
        said = {"detail": str(error), "error": self._as_own_error(error), "reason": error.reason}
        response = web.json_response(problem | said, status=error.status, content_type=PROBLEM_TYPE)
        if isinstance(error, UnavailableError):
            response.headers["Retry-After"] = str(_RETRY_AFTER_S)
        if isinstance(error, UnauthorizedError):
            response.headers.extend(("WWW-Authenticate", each) for each in ('Basic realm="hostd"', "Bearer"))
        return response

    def _as_own_error(self, error: HostdError) -> object:
        """Return the `error` that this server's clients know how to show."""
        return {"message": str(error), "type": error.code, "code": error.status}
