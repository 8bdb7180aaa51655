"""A server's state over time, from whether its process exists and whether it answers."""

from dataclasses import dataclass

from hostd.core.leases import ProcessId
from hostd.replies import ServiceState
from hostd.servers.protocol import Observation

_RESTART_GAP_S = 300.0  # a start this soon after a failed one continues the same loop
_SILENCE_S = 60.0  # a busy server may miss a few polls


@dataclass
class Lifecycle:
    start_timeout_s: float
    process: ProcessId | None = None
    observation: Observation | None = None  # the latest from this process
    _answered_at: float = 0.0
    _starting_since: float | None = None  # when the first of the present run of unfinished starts began
    _last_seen_at: float = float("-inf")

    def saw(self, process: ProcessId | None, age_s: float, now: float) -> None:
        """Note the server's top process, or that there is none."""
        # A server that was heard before its process was found is the same server, not a new start.
        was_heard_first = self.process is None and self.observation is not None and self._answered_at > now - age_s
        if process != self.process and not (process and was_heard_first):
            self.observation = None
            if process and (self._starting_since is None or now - self._last_seen_at > _RESTART_GAP_S):
                self._starting_since = now - age_s
        self.process = process
        if process:
            self._last_seen_at = now

    def heard(self, observation: Observation | None, now: float) -> None:
        """Note a healthy answer, or the lack of one."""
        if observation:
            self.observation, self._answered_at, self._starting_since = observation, now, None
        elif self.process is None:
            self.observation = None

    def state(self, now: float) -> ServiceState:
        if self.observation:
            if now - self._answered_at > _SILENCE_S:
                return "stuck"
            return "asleep" if self.observation.is_asleep else "ready"
        if self.process is None or self._starting_since is None:
            return "down"
        return "stuck" if now - self._starting_since > self.start_timeout_s else "starting"

    def absent_s(self, now: float) -> float:
        return now - self._last_seen_at
