"""What this box's finished jobs say of a new one."""

from dataclasses import astuple

from hostd.core.jobs import Job, Outcome, Peak, Work
from hostd.jobs.kinds import job_kinds
from hostd.planner.forecast.estimates import RUNS_REMEMBERED, LikePeak, highest
from hostd.planner.forecast.like_jobs import Example, Features, forecast_duration, forecast_peak
from hostd.store.database import Store

_LIKE_JOBS = 24


class Forecasts:
    def __init__(self, store: Store) -> None:
        self._store = store

    def earlier_peak(self, fingerprint: str) -> Peak | None:
        peaks = [job.peak for job in self._store.jobs_to_learn_from(fingerprint, RUNS_REMEMBERED) if job.peak]
        return highest(peaks) if peaks else None

    def likely_peak(self, likeness: str, bulk: float) -> Peak | None:
        """For work that has not run before: the trend of the peaks of work like it."""
        like = self._store.latest_successes("work.likeness", likeness, _LIKE_JOBS)
        return forecast_peak(Features(likeness, bulk=bulk), [_example(job, likeness) for job in like])

    def like_peak(self, likeness: str) -> LikePeak | None:
        like = self._store.latest_measured(likeness, RUNS_REMEMBERED)
        if not (peaks := {job.id: job.peak for job in like if job.peak}):
            return None
        largest = max(peaks, key=lambda job_id: peaks[job_id].memory_bytes + peaks[job_id].gpu_memory_bytes)
        return LikePeak(highest(list(peaks.values())), largest, any(job.outcome is Outcome.SUCCEEDED for job in like))

    def duration(self, kind: str, work: Work, estimate_s: float | None) -> tuple[float, float] | None:
        if work.effort:
            like = self._store.latest_successes("kind", kind, _LIKE_JOBS)
        elif work.fingerprint and job_kinds()[kind].has_steady_duration:
            like = self._store.jobs_to_learn_from(work.fingerprint, RUNS_REMEMBERED)[::-1]
        else:
            like = []
        examples = [_example(job, kind) for job in like if job.outcome is Outcome.SUCCEEDED]
        forecast = forecast_duration(Features(kind, work.fingerprint, work.effort, estimate_s=estimate_s), examples)
        return astuple(forecast) if forecast else None


def _example(job: Job, kind: str) -> Example:
    features = Features(kind, job.work.fingerprint, job.work.effort, job.work.bulk, job.estimate_s)
    return Example(features, job.kept_s + (job.finished_at or 0) - (job.started_at or 0), job.peak)
