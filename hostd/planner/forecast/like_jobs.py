"""Forecasts of a job's duration and peak memory, from the finished jobs that are like it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, log, sqrt
from statistics import fmean, linear_regression

from hostd.core.jobs import Peak
from hostd.planner.forecast.durations import ESTIMATE_SPREAD, SHORTEST_S, Forecast

_EXAMPLES_USED = 12
_WEIGHT_KEPT_PER_RUN = 0.8  # so that a change of habit or hardware soon shows
_WEIGHT_OF_A_COUSIN = 0.3  # the same kind of job, but not the same job
_SIZES_FOR_A_TREND = 3
_FURTHEST_EXTRAPOLATION = 2


@dataclass(frozen=True)
class Features:
    kind: str  # jobs of different kinds teach each other nothing; add whatever else sets the pace, such as the encoder
    fingerprint: str | None = None  # equal for the same job run again
    effort: float | None = None  # what its time grows with: frames times pixels, steps times pixels, or model bytes
    bulk: float | None = None  # what its memory grows with: pixels, or model bytes
    estimate_s: float | None = None  # the owner's


@dataclass(frozen=True)
class Example:
    """A job that succeeded."""

    features: Features
    duration_s: float
    peak: Peak | None = None


def forecast_duration(job: Features, newest_first: Sequence[Example]) -> Forecast | None:
    """The owner's estimate counts as one run. With neither an estimate nor a like job, the duration is unknown."""
    kin = [each for each in newest_first if each.features.kind == job.kind]
    twins = [each for each in kin if job.fingerprint and each.features.fingerprint == job.fingerprint]
    cousins = [each for each in kin if job.effort and each.features.effort]
    weight = 1 if twins else _WEIGHT_OF_A_COUSIN
    guesses = [
        (_log_s(each.duration_s * _scale(job, each.features)), weight * _WEIGHT_KEPT_PER_RUN**age)
        for age, each in enumerate((twins or cousins)[:_EXAMPLES_USED])
    ]
    if job.estimate_s is not None:
        guesses.append((_log_s(job.estimate_s), 1))
    if not guesses:
        return None
    logs, weights = zip(*guesses, strict=True)
    mean = fmean(logs, weights)
    scatter = sum(weight * (each - mean) ** 2 for each, weight in guesses)
    return Forecast(exp(mean), spread=sqrt((ESTIMATE_SPREAD**2 + scatter) / sum(weights)))


def forecast_peak(job: Features, newest_first: Sequence[Example]) -> Peak | None:
    """Follow the trend of peak with bulk among jobs of this kind, raised until it covers every one of them.

    This is for a job that has not run before. It says nothing far beyond the bulk that has been seen.
    """
    seen = [
        (each.features.bulk, each.peak)
        for each in newest_first
        if each.features.kind == job.kind and each.features.bulk and each.peak and each.peak.is_whole
    ][:_EXAMPLES_USED]
    bulks = [bulk for bulk, _ in seen]
    if not job.bulk or len(set(bulks)) < _SIZES_FOR_A_TREND or job.bulk > _FURTHEST_EXTRAPOLATION * max(bulks):
        return None
    return Peak(
        _along_trend(job.bulk, bulks, [peak.memory_bytes for _, peak in seen]),
        _along_trend(job.bulk, bulks, [peak.gpu_memory_bytes for _, peak in seen]),
    )


def _scale(job: Features, other: Features) -> float:
    """How many times as long as `other` this job should take."""
    if job.effort and other.effort:
        return job.effort / other.effort
    return job.estimate_s / other.estimate_s if job.estimate_s and other.estimate_s else 1


def _log_s(duration_s: float) -> float:
    return log(max(duration_s, SHORTEST_S))


def _along_trend(bulk: float, bulks: list[float], peaks_bytes: list[int]) -> int:
    slope = max(0.0, linear_regression(bulks, peaks_bytes).slope)
    covering = max(peak + slope * (bulk - each) for each, peak in zip(bulks, peaks_bytes, strict=True))
    return max(round(covering), min(peaks_bytes))
