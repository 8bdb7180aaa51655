"""The one family of errors. Each message names the cause and, where there is one, the fix."""

from typing import Any


class HostdError(Exception):
    """Anything that hostd refuses or cannot do."""

    code = "error"
    status = 500  # what the HTTP API answers

    def __init__(self, message: str, reason: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.reason = reason  # the typed reason of a claim that was not granted


class DaemonUnreachableError(HostdError):
    """No daemon answers."""

    code, status = "unreachable", 503


class UnauthorizedError(HostdError):
    """The token is missing or wrong."""

    code, status = "unauthorized", 401


class ForbiddenError(HostdError):
    """A token may not do this; only the socket may."""

    code, status = "forbidden", 403


class NotFoundError(HostdError):
    """There is no such job or lease."""

    code, status = "not_found", 404


class ConflictError(HostdError):
    """The job or lease is not in a state that allows this."""

    code, status = "conflict", 409


class NotAdmittedError(ConflictError):
    """The claim did not fit within the time allowed. It may fit later."""

    code = "not_admitted"


class InvalidRequestError(HostdError):
    """The request is malformed, or names something unusable."""

    code, status = "invalid_request", 422


class NeverFitsError(InvalidRequestError):
    """The claim is more than this box can ever grant."""

    code = "never_fits"


class LimitError(HostdError):
    """There are too many jobs, leases or listeners already."""

    code, status = "limit_reached", 429
