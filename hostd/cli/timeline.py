"""The plan, drawn as a timeline: one row for each job, lease, service that is coming up, and loan."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor

from hostd import replies
from hostd.cli.drawing import print_table
from hostd.cli.job_words import other_work_line
from hostd.cli.output import with_gpu
from hostd.core.text import printable

_CELLS = 32
_TICK_CELLS = 8
_SPANS_S = [hours * 3600 for hours in (1 / 3, 1, 2, 4, 8, 12, 24)]
_RUNNING, _PLANNED, _LENT, _EMPTY, _GOES_ON, _DEADLINE = "█▒░·>|"


@dataclass(frozen=True)
class _Axis:
    start_at: float
    span_s: float

    def heading(self) -> str:
        ticks_at = (self.start_at + self.span_s * cell / _CELLS for cell in range(0, _CELLS, _TICK_CELLS))
        return "".join(_clock(at).ljust(_TICK_CELLS) for at in ticks_at)

    def bar(self, glyph: str, start_at: float | None, end_at: float | None, deadline_at: float | None = None) -> str:
        cells = [_EMPTY] * _CELLS
        if start_at is not None:
            first = min(max(0, floor(self._cell(start_at))), _CELLS - 1)
            last = first + 2 if end_at is None else max(first + 1, ceil(self._cell(end_at)))
            cells[first:last] = [glyph] * (min(last, _CELLS) - first)
            if end_at is None or last > _CELLS:
                cells[min(last, _CELLS) - 1] = _GOES_ON
        if deadline_at is not None and 0 <= self._cell(deadline_at) < _CELLS:
            cell = floor(self._cell(deadline_at))
            cells[cell] = _DEADLINE if cells[cell] == _EMPTY else cells[cell]
        return "".join(cells)

    def _cell(self, at: float) -> float:
        return (at - self.start_at) / self.span_s * _CELLS


def print_plan(plan: replies.Plan, *, is_paused: bool) -> None:
    others = plan.get("other_work", [])  # a daemon from before an upgrade sends none
    if not (plan["jobs"] or plan["loans"] or others):
        print("No job is running, and nothing is waiting.")
        return
    axis = _axis(plan, others)
    jobs = sorted(plan["jobs"], key=lambda job: (job["start_at"] is None, job["start_at"]))
    rows = [_loan_row(loan, axis) for loan in plan["loans"]]
    rows += [_other_row(work, axis) for work in others] + [_job_row(job, axis) for job in jobs]
    print_table(("JOB", "NAME", "CLAIM", "START", "END", axis.heading()), rows)
    print(f"\n{_RUNNING} running   {_PLANNED} planned   {_LENT} lent   {_GOES_ON} goes on   {_DEADLINE} deadline")
    for work in (each for each in others if each["state"] == "queued"):
        print(other_work_line(work))
    for job in jobs:
        which = f"job {job['id']} ({printable(job['name'])})"
        if job["will_miss_deadline"] and job["deadline_at"] is not None:
            print(f"warning: {which} will miss its deadline of {_clock(job['deadline_at'])}")
    if unplaced := [job["id"] for job in jobs if job["start_at"] is None]:
        print(_unplaced_line(unplaced, is_paused))


def _unplaced_line(job_ids: Sequence[str], is_paused: bool) -> str:
    which = f"job {job_ids[0]} has" if len(job_ids) == 1 else f"{len(job_ids)} jobs have"
    if is_paused:
        return f"{which} no start while admissions are paused; 'hostd resume' starts them again"
    return f"{which} no start in the next 24 hours; 'hostd why' says what is in the way"


def _axis(plan: replies.Plan, others: Sequence[replies.PlannedWork]) -> _Axis:
    """Show no more of the day than has anything in it."""
    ends_at = [job["end_at"] or job["start_at"] or 0 for job in plan["jobs"]]
    ends_at += [work["end_at"] or work["start_at"] or 0 for work in others]
    ends_at += [loan["end_at"] for loan in plan["loans"]]
    needed_s = max(ends_at) - plan["made_at"]
    return _Axis(plan["made_at"], next((span_s for span_s in _SPANS_S if span_s >= needed_s), _SPANS_S[-1]))


def _job_row(job: replies.PlannedJob, axis: _Axis) -> tuple[str, ...]:
    glyph = _RUNNING if job["state"] == "running" else _PLANNED
    claim = with_gpu(job["memory_bytes"], job["gpu_memory_bytes"])
    bar = axis.bar(glyph, job["start_at"], job["end_at"], job["deadline_at"])
    return job["id"], job["name"], claim, _clock(job["start_at"]), _clock(job["end_at"]), bar


def _other_row(work: replies.PlannedWork, axis: _Axis) -> tuple[str, ...]:
    start_at, end_at, is_running = work["start_at"], work["end_at"], work["state"] == "running"
    claim = "?" if work["memory_bytes"] is None else with_gpu(work["memory_bytes"], work["gpu_memory_bytes"])
    bar = axis.bar(_RUNNING, axis.start_at, end_at) if is_running else axis.bar(_PLANNED, start_at, end_at)
    return work["kind"], work["name"], claim, _clock(start_at), _clock(end_at), bar


def _loan_row(loan: replies.PlannedLoan, axis: _Axis) -> tuple[str, ...]:
    start_at, end_at = loan["start_at"], loan["end_at"]
    return "", loan["service"], "lent", _clock(start_at), _clock(end_at), axis.bar(_LENT, start_at, end_at)


def _clock(at: float | None) -> str:
    return "?" if at is None else time.strftime("%H:%M", time.localtime(at))
