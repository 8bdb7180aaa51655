"""One memory ledger for a home AI box.

The Python interface is what this module exports, with the types in `hostd.replies`. Every other module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hostd.errors import (
    ConflictError,
    DaemonUnreachableError,
    ForbiddenError,
    HostdError,
    InvalidRequestError,
    LimitError,
    NeverFitsError,
    NotAdmittedError,
    NotFoundError,
    UnauthorizedError,
)

if TYPE_CHECKING:
    from hostd.client import Client
    from hostd.client.leasing import Lease, lease

__version__ = "0.3.0"
__all__ = [
    "Client",
    "ConflictError",
    "DaemonUnreachableError",
    "ForbiddenError",
    "HostdError",
    "InvalidRequestError",
    "Lease",
    "LimitError",
    "NeverFitsError",
    "NotAdmittedError",
    "NotFoundError",
    "UnauthorizedError",
    "lease",
]

# Imported on first use, because every job's wrapper imports this package and needs none of them.
_LAZY = {"Client": "hostd.client", "Lease": "hostd.client.leasing", "lease": "hostd.client.leasing"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'hostd' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
