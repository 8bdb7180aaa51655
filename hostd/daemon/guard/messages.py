"""What passes between the guard's two threads. All of it is frozen."""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from hostd.core.danger import Danger, Key
from hostd.core.ledger import Ledger
from hostd.daemon.monitor.glance import Sight


class Stoppable(NamedTuple):
    """Something that the guard may stop."""

    label: str
    kill: Callable[[], Awaitable[None]]  # awaited on the lookout's loop. Its error says what was spared.


class Briefing(NamedTuple):
    """The daemon's latest round. The lookout works from it for as long as the daemon is too busy to send another."""

    ledger: Ledger
    targets: Mapping[Key, Stoppable]
    glance: Callable[[], Awaitable[Sight]]  # measures the ledger's holders afresh, and may never return
    is_dry_run: bool


class Held(NamedTuple):
    danger: Danger


class MustEvict(NamedTuple):
    danger: Danger


class MustRelease(NamedTuple):
    danger: Danger


class Stopping(NamedTuple):
    """Sent before the kill, so that the daemon knows the cause by the time that it sees the death."""

    danger: Danger


class Stopped(NamedTuple):
    danger: Danger
    label: str
    error: Exception | None


Report = Held | MustEvict | MustRelease | Stopping | Stopped
