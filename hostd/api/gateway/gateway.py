"""One service's gateway: let a request in, hold it until the server can take it, and pass it on."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web

from hostd.api.gateway.entry import check_entry
from hostd.api.gateway.relay import Relay
from hostd.api.problems import PROBLEM_TYPE
from hostd.api.token_table import TokenTable
from hostd.core.ledger import Ledger
from hostd.core.services import Goal
from hostd.daemon.admission.queue import Queue
from hostd.daemon.jobs.intake import Intake
from hostd.daemon.jobs.supervisor import Supervisor
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.services.controller import CALLERS_RETRY_S, ServiceController
from hostd.errors import ForbiddenError, HostdError, UnauthorizedError
from hostd.servers.protocol import Traffic
from hostd.servers.server import Server, ServiceError
from hostd.servers.service import Service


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


@dataclass(frozen=True)
class Facilities:
    """For the kinds of gateway that turn a request into a job, or into a load."""

    jobs: JobTable
    intake: Intake
    supervisor: Supervisor
    queue: Queue
    ledger: Callable[[], Ledger]


class Gateway:
    """A kind of server that needs more has a subclass, as `GATEWAY` in its folder's `gateway.py`."""

    kind: str

    def __init__(
        self, controller: ServiceController, server: Server, tokens: TokenTable, facilities: Facilities
    ) -> None:
        self._controller = controller
        self._server = server
        self._tokens = tokens
        self._facilities = facilities
        self._relay = Relay(server)

    @property
    def _service(self) -> Service:
        return self._controller.service

    async def close(self) -> None:
        await self._relay.close()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        try:
            token = check_entry(request, self._controller.config, self._tokens)
            call = Call(request, self._relay, token is not None, time.monotonic() + self._controller.config.max_wait)
            with self._tokens.in_use(token) if token else nullcontext():
                return await self._serve(call, self._classify(request))
        except ServiceError as error:
            return self._refuse(_ServerFailedError(f"{self._service.name}: {error}"))
        except HostdError as error:
            return self._refuse(error)

    async def _serve(self, call: Call, traffic: Traffic) -> web.StreamResponse:
        service = self._service
        if traffic in (Traffic.WATCH, Traffic.WATCH_IF_AWAKE):
            if service.is_stopped or (traffic is Traffic.WATCH_IF_AWAKE and not service.is_awake(time.monotonic())):
                raise _unavailable(service)
            return await call.forward()
        if traffic is Traffic.WORK or service.is_stopped:
            await self._until_awake(call)
        # Nothing is awaited between finding it awake and counting the request, so no release can come between them.
        if traffic is Traffic.WORK:
            with service.activity.working(is_use=True):
                return await self._work(call)
        with service.activity.reading():
            return await call.forward()

    async def _work(self, call: Call) -> web.StreamResponse:
        return await call.forward()

    def _classify(self, request: web.Request) -> Traffic:
        is_plain = request.raw_path.startswith("/") and not {".", ".."}.intersection(request.path.split("/"))
        traffic = self._service.adapter.classify(request.method, request.path) if is_plain else Traffic.FORBIDDEN
        if traffic is Traffic.FORBIDDEN:
            raise ForbiddenError("a gateway passes on the server's API, less its development routes; call it directly")
        return traffic

    async def _until_awake(self, call: Call) -> None:
        """A start that is under way is waited out. Only a wait for memory, or a failure, runs out of time."""

        def is_over(service: Service) -> bool:
            now = time.monotonic()
            has_given_up = now >= call.give_up_at and bool(service.reason or service.detail)
            return service.is_awake(now) or service.goal is Goal.STOPPED or has_given_up

        service = await self._controller.call(is_over, call.give_up_at)
        if not service.is_awake(time.monotonic()):
            if service.goal is not Goal.STOPPED:
                service.activity.note_use()
            raise _unavailable(service)

    def _refuse(self, error: HostdError) -> web.Response:
        problem = {"title": HTTPStatus(error.status).phrase, "status": error.status, "code": error.code}
        said = {"detail": str(error), "error": self._as_own_error(error), "reason": error.reason}
        response = web.json_response(problem | said, status=error.status, content_type=PROBLEM_TYPE)
        if isinstance(error, UnavailableError):
            response.headers["Retry-After"] = str(CALLERS_RETRY_S)
        if isinstance(error, UnauthorizedError):
            response.headers.extend(("WWW-Authenticate", each) for each in ('Basic realm="hostd"', "Bearer"))
        return response

    def _as_own_error(self, error: HostdError) -> object:
        """Return the `error` that this server's clients know how to show."""
        return {"message": str(error), "type": error.code, "code": error.status}


def _unavailable(service: Service) -> UnavailableError:
    if service.goal is Goal.STOPPED:
        return UnavailableError(f"{service.name} is stopped; 'hostd service start {service.name}' starts it")
    if service.reason:
        return UnavailableError(f"{service.name} is waiting: it {service.reason}", service.reason.describe())
    return UnavailableError(": ".join(filter(None, [f"{service.name} is asleep", service.detail])))
