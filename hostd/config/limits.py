"""The config's `limits`. Each is far above real use, and is there so that a runaway script cannot sink the daemon."""

from typing import Annotated

from pydantic import Field

from hostd._validation import Duration, Model, Size
from hostd.core.units import GIB, MIB

_Count = Annotated[int, Field(ge=1)]


class LimitsConfig(Model):
    queue: _Count = 5000
    leases: _Count = 1000
    listeners: _Count = 2000
    log: Annotated[Size, Field(ge=2 * MIB)] = 64 * MIB
    all_logs: Size = 4 * GIB
    request_body: Annotated[Size, Field(ge=1)] = 100 * MIB
    request_bodies: Annotated[Size, Field(ge=1)] = 256 * MIB
    history: Duration = 90 * 86400
    history_jobs: _Count = 50_000
