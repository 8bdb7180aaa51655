"""Counting how jobs end, and why encodes fall back, since the daemon started."""

from collections import Counter
from itertools import product
from typing import cast

from hostd import replies
from hostd.core.encodes import Cause
from hostd.core.jobs import Outcome, State
from hostd.daemon.events import Events
from hostd.jobs.kinds import KINDS


class Tally:
    def __init__(self, events: Events) -> None:
        # Every count starts at zero, or a monitor would miss its first rise.
        self.finished: Counter[tuple[str, str]] = Counter(dict.fromkeys(product(KINDS, Outcome), 0))
        self.fallbacks: Counter[str] = Counter(dict.fromkeys(Cause, 0))
        self._fallen_back: set[str] = set()
        events.subscribe(self._note)

    def _note(self, event: replies.Event) -> None:
        if event["type"] != "job":
            return
        job = cast(replies.Job, event["data"])
        if job["id"] not in self._fallen_back and (cause := _fallback_cause(job)):
            self._fallen_back.add(job["id"])
            self.fallbacks[cause] += 1
        if job["state"] == State.FINISHED:
            self._fallen_back.discard(job["id"])
            self.finished[job["kind"], job["outcome"] or Outcome.LOST] += 1


def _fallback_cause(job: replies.Job) -> str | None:
    """Return why the GPU was given up, once the job has moved to the CPU."""
    if "nvenc" in (job["encoder"] or ""):
        return None
    blaming = (each for each in job["attempts"] if each["cause"] and (each["is_test"] or each["cause"] != Cause.OTHER))
    return next((each["cause"] for each in blaming), None)
