"""How long work will run. Errors in such guesses are proportional, so a forecast is a log-normal distribution."""

from dataclasses import dataclass
from math import exp, log
from statistics import NormalDist

from hostd.planner.clock import MINUTE_S

ESTIMATE_SPREAD = 0.2
_CAUTIOUS_QUANTILE = 0.95
_LEAST_SHARE_LEFT = 0.05  # of the time so far, for work that has outrun its forecast
SHORTEST_S = 0.1
_NORMAL = NormalDist()


@dataclass(frozen=True)
class Forecast:
    typical_s: float
    spread: float = ESTIMATE_SPREAD  # the standard deviation of the duration's logarithm

    def expected_s(self, elapsed_s: float = 0) -> float:
        """The time left, which is as likely to be too short as too long."""
        return self._left_s(0.5, elapsed_s)

    def cautious_s(self, elapsed_s: float = 0) -> float:
        """The time left, which only one run in twenty exceeds."""
        return self._left_s(_CAUTIOUS_QUANTILE, elapsed_s)

    def _left_s(self, quantile: float, elapsed_s: float) -> float:
        typical_s = max(self.typical_s, SHORTEST_S)
        ruled_out = _NORMAL.cdf(log(elapsed_s / typical_s) / self.spread) if elapsed_s > 0 and self.spread else 0
        deviations = _NORMAL.inv_cdf(min(ruled_out + quantile * (1 - ruled_out), 1 - 1e-9))
        return max(typical_s * exp(self.spread * deviations) - elapsed_s, elapsed_s * _LEAST_SHARE_LEFT, SHORTEST_S)


# It places work of unknown length on the timeline. Nothing passes another job on the strength of it.
UNKNOWN = Forecast(30 * MINUTE_S)
