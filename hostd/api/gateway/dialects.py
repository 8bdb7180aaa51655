"""How each family of clients expects an error, and what it skips over in a stream."""

import json
import math
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from aiohttp import web

from hostd.api.gateway.errors import UnavailableError
from hostd.api.problems import PROBLEM_TYPE
from hostd.errors import HostdError, UnauthorizedError


class Dialect:
    """OpenAI's, which most servers speak."""

    stream_type = "text/event-stream"
    filler = b": waiting for the model\n\n"  # a comment, which is no event
    streamed_routes: Sequence[str] = ()  # those that stream unless they are told not to

    def error_fields(self, error: HostdError) -> dict[str, Any]:
        return {"error": {"message": str(error), "type": error.code, "code": error.status}}

    def in_stream(self, error: HostdError) -> bytes:
        return f"data: {json.dumps(self.error_fields(error) | {'reason': error.reason})}\n\n".encode()

    def refusal(self, error: HostdError) -> web.Response:
        problem = {"title": HTTPStatus(error.status).phrase, "status": error.status, "code": error.code}
        said = {"detail": str(error), "reason": error.reason} | self.error_fields(error)
        response = web.json_response(problem | said, status=error.status, content_type=PROBLEM_TYPE)
        if isinstance(error, UnavailableError):
            response.headers["Retry-After"] = str(math.ceil(error.retry_after_s))
        if isinstance(error, UnauthorizedError):
            response.headers.extend(("WWW-Authenticate", each) for each in ('Basic realm="hostd"', "Bearer"))
        return response


_ANTHROPIC_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    503: "overloaded_error",
}


class _Anthropic(Dialect):
    def error_fields(self, error: HostdError) -> dict[str, Any]:
        kind = _ANTHROPIC_ERRORS.get(error.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": str(error)}}

    def in_stream(self, error: HostdError) -> bytes:
        return b"event: error\n" + super().in_stream(error)


OPENAI, ANTHROPIC = Dialect(), _Anthropic()
