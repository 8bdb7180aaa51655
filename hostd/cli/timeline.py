"""The plan, drawn as a timeline: one row for each job and each loan."""

import time
from dataclasses import dataclass
from math import ceil, floor

from hostd import replies
from hostd.cli.drawing import print_table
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


def print_plan(plan: replies.Plan) -> None:
    if not plan["jobs"] and not plan["loans"]:
        print("Nothing is running or waiting.")
        return
    axis = _axis(plan)
    jobs = sorted(plan["jobs"], key=lambda job: (job["start_at"] is None, job["start_at"]))
    rows = [_loan_row(loan, axis) for loan in plan["loans"]] + [_job_row(job, axis) for job in jobs]
    print_table(("JOB", "NAME", "CLAIM", "START", "END", axis.heading()), rows)
    print(f"\n{_RUNNING} running   {_PLANNED} planned   {_LENT} lent   {_GOES_ON} goes on   {_DEADLINE} deadline")
    for job in jobs:
        which = f"job {job['id']} ({printable(job['name'])})"
        if job["will_miss_deadline"] and job["deadline_at"] is not None:
            print(f"warning: {which} will miss its deadline of {_clock(job['deadline_at'])}")
        if job["start_at"] is None:
            print(f"{which} has no place in the next 24 hours; see 'hostd why {job['id']}'")


def _axis(plan: replies.Plan) -> _Axis:
    """Show no more of the day than has anything in it."""
    ends_at = [job["end_at"] or job["start_at"] or 0 for job in plan["jobs"]]
    ends_at += [loan["end_at"] for loan in plan["loans"]]
    needed_s = max(ends_at) - plan["made_at"]
    return _Axis(plan["made_at"], next((span_s for span_s in _SPANS_S if span_s >= needed_s), _SPANS_S[-1]))


def _job_row(job: replies.PlannedJob, axis: _Axis) -> tuple[str, ...]:
    glyph = _RUNNING if job["state"] == "running" else _PLANNED
    claim = with_gpu(job["memory_bytes"], job["gpu_memory_bytes"])
    bar = axis.bar(glyph, job["start_at"], job["end_at"], job["deadline_at"])
    return job["id"], job["name"], claim, _clock(job["start_at"]), _clock(job["end_at"]), bar


def _loan_row(loan: replies.PlannedLoan, axis: _Axis) -> tuple[str, ...]:
    start_at, end_at = loan["start_at"], loan["end_at"]
    return "", loan["service"], "lent", _clock(start_at), _clock(end_at), axis.bar(_LENT, start_at, end_at)


def _clock(at: float | None) -> str:
    return "?" if at is None else time.strftime("%H:%M", time.localtime(at))
