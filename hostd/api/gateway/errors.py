"""The refusals that only a gateway makes."""

from typing import Any

from hostd.errors import HostdError

_USUAL_RETRY_S = 30


class UnavailableError(HostdError):
    code, status = "service_unavailable", 503

    def __init__(self, message: str, reason: dict[str, Any] | None = None, retry_after_s: float | None = None) -> None:
        super().__init__(message, reason)
        self.retry_after_s = retry_after_s or _USUAL_RETRY_S


class ServerFailedError(HostdError):
    code, status = "bad_gateway", 502


class UnknownModelError(HostdError):
    code, status = "model_not_found", 404


class MalformedError(HostdError):
    code, status = "invalid_request", 400


class BodyTooLargeError(HostdError):
    code, status = "request_too_large", 413
