"""The box's jobs, as far as the entities need them. Pure."""

from collections.abc import Iterable

from .api import RECENT_JOBS
from .happenings import Happening, job_happenings
from .replies import Job


class JobTracker:
    """Takes in each sight of a job, and reports every happening once."""

    def __init__(self, history: Iterable[Job]) -> None:
        """Start from jobs whose past is not news."""
        self.unfinished: dict[str, Job] = {}
        self.last_encode: Job | None = None  # the latest job that made video
        self._finished: set[int] = set()
        self.catch_up(history)

    @property
    def first_waiting(self) -> Job | None:
        """Return the waiting job that is first in line."""
        waiting = (job for job in self.unfinished.values() if job["state"] == "queued" and job["reason"])
        return min(waiting, key=lambda job: (-job["priority"], job["queued_at"]), default=None)

    def catch_up(self, jobs: Iterable[Job]) -> list[Happening]:
        """Take in all the unfinished jobs and the recent ones, in the order in which they ended."""
        ordered = sorted(jobs, key=lambda job: job["finished_at"] or float("inf"))
        self._finished &= {int(job["id"]) for job in ordered if job["state"] == "finished"}
        happenings = [happening for job in ordered for happening in self.take(job)]
        self.unfinished = {job["id"]: self.unfinished[job["id"]] for job in ordered if job["id"] in self.unfinished}
        return happenings

    def take(self, job: Job) -> list[Happening]:
        """Take in one sight. Just after a catch-up, the stream may still hold older ones."""
        earlier = self.unfinished.get(job["id"])
        if int(job["id"]) in self._finished or (earlier and len(job["attempts"]) < len(earlier["attempts"])):
            return []
        if earlier and earlier["on_air"] and job["state"] == "running" and job["attempts"] == earlier["attempts"]:
            job = job | {"on_air": True}  # a daemon that has just restarted has yet to hear from the stream

        if job["encoder"] and (job["on_air"] or job["outcome"] == "succeeded"):
            self.last_encode = job
        if job["state"] == "finished":
            self.unfinished.pop(job["id"], None)
            self._finished = {*sorted(self._finished)[-RECENT_JOBS:], int(job["id"])}
        else:
            self.unfinished[job["id"]] = job
        return list(job_happenings(earlier, job))
