"""How long one caller waits for a service."""

from hostd.core.clock import Clock
from hostd.core.reasons import MemoryHeld, WaitsForTurn
from hostd.core.services import Goal, Phase
from hostd.servers.service import Service


class Patience:
    """Only a wait that may never end counts toward `max_wait`. A start that is under way, or a turn, does not."""

    def __init__(self, max_wait_s: float, clock: Clock) -> None:
        self._max_wait_s = self._left_s = max_wait_s
        self._clock = clock
        self._stalled_since: float | None = None
        self._could_once_fit = self._was_held = False

    @property
    def is_stalled(self) -> bool:
        return self._stalled_since is not None

    def has_run_out(self, service: Service) -> bool:
        """Ask after each change to the service, since this keeps the time."""
        now, reason = self._clock.monotonic(), service.reason
        if self._stalled_since is not None:
            self._left_s -= now - self._stalled_since
        # A job that went between two earlier turns does not count against this one. A release that keeps failing does.
        self._was_held |= isinstance(reason, MemoryHeld)
        if isinstance(reason, WaitsForTurn) and not self._was_held:
            self._left_s = self._max_wait_s
        is_stalled = not reason.is_promised if reason else service.detail is not None
        self._stalled_since = now if is_stalled else None
        # Memory can show as held for a moment after the work that a caller was waiting for has ended.
        self._could_once_fit |= reason is not None and not isinstance(reason, MemoryHeld)
        cannot_fit = service.is_on_demand and isinstance(reason, MemoryHeld) and not self._could_once_fit
        has_failed = service.goal is None and service.failed_at is not None and service.is_stopped
        awaits_owner = service.goal is Goal.STOPPED or service.phase is Phase.HALTED
        return awaits_owner or cannot_fit or has_failed or (is_stalled and self._left_s <= 0)
