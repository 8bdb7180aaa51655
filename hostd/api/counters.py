"""Counting how jobs end, why encodes fall back and why services are swapped, since the daemon started."""

from collections import Counter
from collections.abc import Iterable
from itertools import product

from hostd.core import swaps
from hostd.core.encodes import Cause
from hostd.core.jobs import Job, Outcome, State
from hostd.daemon.events import Events
from hostd.daemon.jobs.summaries import encoder_of
from hostd.jobs.kinds import job_kinds


class Counters:
    def __init__(self, events: Events) -> None:
        # Every count starts at zero, or a monitor would miss its first rise.
        self.finished: Counter[tuple[str, str]] = Counter(dict.fromkeys(product(job_kinds(), Outcome), 0))
        self.fallbacks: Counter[str] = Counter(dict.fromkeys(Cause, 0))
        self._fallen_back: set[str] = set()
        self._swaps: Counter[tuple[str, str]] = Counter()
        events.job.subscribe(self._note)
        events.swap.subscribe(self._note_swap)

    def swaps_of(self, services: Iterable[str]) -> dict[tuple[str, str], int]:
        """Return a count for each of these services and each cause."""
        return {key: self._swaps[key] for key in product(services, swaps.Cause)}

    def _note_swap(self, swap: swaps.Swap) -> None:
        self._swaps[swap.service, swap.cause] += 1

    def _note(self, job: Job) -> None:
        if job.id not in self._fallen_back and (cause := _fallback_cause(job)):
            self._fallen_back.add(job.id)
            self.fallbacks[cause] += 1
        if job.state is State.FINISHED:
            self._fallen_back.discard(job.id)
            self.finished[job.kind, job.outcome or Outcome.LOST] += 1


def _fallback_cause(job: Job) -> str | None:
    """Return why the GPU was given up, once the job has moved to the CPU."""
    cause = next((each.cause for each in job.attempts if each.blames_gpu), None)
    return cause if cause and "nvenc" not in (encoder_of(job) or "") else None
