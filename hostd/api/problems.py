"""Every error as `application/problem+json`."""

import logging
from http import HTTPStatus
from typing import Any, NotRequired, TypedDict

from aiohttp import web
from aiohttp.http import HttpProcessingError

from hostd.api.access import Handler
from hostd.errors import HostdError

_log = logging.getLogger(__name__)

PROBLEM_TYPE = "application/problem+json"


class Problem(TypedDict):
    title: str
    status: int
    code: str
    detail: str
    reason: NotRequired[dict[str, Any]]


def as_problems(handler: Handler) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        return await _reply(request, handler)

    return handle


async def _reply(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except HostdError as error:
        response = _problem(error.status, error.code, str(error), error.reason)
        if error.status == HTTPStatus.UNAUTHORIZED:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response
    except web.HTTPError as error:
        response = _problem(error.status, HTTPStatus(error.status).name.lower(), error.text or error.reason)
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
        return response
    except ConnectionError:
        raise  # the caller has gone
    except Exception:
        _log.exception("%s %s failed", request.method, request.path)
        return _problem(500, "error", "hostd hit a bug; its log has the details")


def is_worth_logging(record: logging.LogRecord) -> bool:
    """aiohttp logs a traceback, with the request's own bytes, whenever a caller sends it what is not HTTP."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _problem(status: int, code: str, detail: str, reason: dict[str, Any] | None = None) -> web.Response:
    problem = Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)
    if reason is not None:
        problem["reason"] = reason
    return web.json_response(problem, status=status, content_type=PROBLEM_TYPE)
