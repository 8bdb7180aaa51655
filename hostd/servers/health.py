"""A server's state over time, from whether its process exists and whether it answers."""

from dataclasses import dataclass, replace

from hostd.core.leases import ProcessId
from hostd.core.units import MIB
from hostd.replies import ServiceState
from hostd.servers.protocol import Observation

_RESTART_GAP_S = 300.0  # a start this soon after a failed one continues the same loop
_SILENCE_S = 60.0  # a busy server may miss a few polls
_STEADY_AFTER_S = 60.0
_NOTABLE_GROWTH_BYTES = 512 * MIB


@dataclass(frozen=True)
class Health:
    """Times are monotonic."""

    start_timeout_s: float
    process: ProcessId | None = None
    observation: Observation | None = None  # the latest from this process
    answered_at: float = 0.0
    starting_since: float | None = None  # when the first of the present run of unfinished starts began
    last_seen_at: float = float("-inf")
    plateau: tuple[ProcessId, int, float] | None = None  # whose memory last grew notably, to how much, and when

    def seeing(self, process: ProcessId | None, age_s: float, now: float) -> "Health":
        """Take in the server's top process, or that there is none."""
        health = replace(self, process=process, last_seen_at=now if process else self.last_seen_at)
        # A server that was heard before its process was found is the same server, not a new start.
        was_heard_first = self.process is None and self.observation is not None and self.answered_at > now - age_s
        if process == self.process or (process and was_heard_first):
            return health
        is_new_run = process and (self.starting_since is None or now - self.last_seen_at > _RESTART_GAP_S)
        return replace(health, observation=None, starting_since=now - age_s if is_new_run else self.starting_since)

    def hearing(self, observation: Observation | None, now: float) -> "Health":
        """Take in a healthy answer, or the lack of one."""
        if observation:
            return replace(self, observation=observation, answered_at=now, starting_since=None)
        return self if self.process else replace(self, observation=None)

    def holding(self, held_bytes: int, age_s: float, now: float) -> "Health":
        """Take in what its process holds."""
        assert self.process
        if self.plateau is None or self.plateau[0] != self.process:
            is_long_up = age_s > self.start_timeout_s
            return replace(self, plateau=(self.process, held_bytes, now - age_s if is_long_up else now))
        has_grown = held_bytes > self.plateau[1] + _NOTABLE_GROWTH_BYTES
        return replace(self, plateau=(self.process, held_bytes, now)) if has_grown else self

    def is_steady(self, now: float) -> bool:
        return self.plateau is not None and now - self.plateau[2] >= min(_STEADY_AFTER_S, self.start_timeout_s / 2)

    def judging_by_growth(self, now: float) -> "Health":
        """For a server that cannot be asked. One that waits for its other box may grow again after a long pause."""
        if self.is_steady(now):
            return self.hearing(Observation(), now)
        return replace(
            self, observation=None, starting_since=now if self.starting_since is None else self.starting_since
        )

    def state(self, now: float) -> ServiceState:
        if self.observation:
            if now - self.answered_at > _SILENCE_S:
                return "stuck"
            return "asleep" if self.observation.is_asleep else "ready"
        if self.process is None or self.starting_since is None:
            return "down"
        return "stuck" if now - self.starting_since > self.start_timeout_s else "starting"
