"""Formatting results for standard output."""

import json
import time
from collections.abc import Iterable
from typing import Any

from hostd import replies
from hostd.client.messages import say, say_warnings, waits
from hostd.core.text import printable
from hostd.core.units import format_duration, format_size

_BAR_CELLS = 40


def print_json(reply: Any) -> None:
    print(json.dumps(reply, indent=2))


def print_queued(job: replies.Job, as_json: bool) -> None:
    if as_json:
        print_json(job)
        return
    print(job["id"])
    say_warnings(job)
    say_outlook(job)


def say_outlook(job: replies.Job) -> None:
    """Tell the owner of a job that was just queued or changed what it waits for, and what it may cost."""
    if job["reason"] and job["state"] == "queued":
        say(f"job {job['id']} {waits(job['reason']['message'])}")
    if job["will_miss_deadline"]:
        say(f"job {job['id']} {outlook(job)}")
    if away := _absence(job):
        say(printable(f"job {job['id']} {away}"))


def _absence(job: replies.Job) -> str:
    """A 0.2.0 daemon may still be running after an upgrade, so the fields that came later are read with `get`."""
    if not (away := job.get("absence")):
        return ""
    if away["wait_s"] is None:
        wait = "for as long as the job runs, which is not known"
    else:
        wait = f"up to {format_duration(away['wait_s'])}{' (a guess)' * away['is_guess']}"
    remedy = "; --preemptible or --timeout would bound that" * away["is_guess"]
    return f"borrows the memory of {away['service']}, so a request may wait {wait}{remedy}"


def attempt_facts(job: replies.Job) -> list[tuple[str, str]]:
    """When it may start, when it may be stopped, and its earlier attempts."""
    earliest_at, timeout_s, grace_s = job.get("earliest_at"), job.get("timeout_s"), job.get("grace_s")
    terms = [
        "preemptible" if job.get("preemptible") else "",
        "" if grace_s is None else f"{format_duration(grace_s)} of grace",
        f"a timeout of {format_duration(timeout_s)}" if timeout_s else "",
        f"not before {clock(earliest_at)}" if earliest_at and job["state"] == "queued" else "",
    ]
    earlier = [("earlier", _earlier_attempt(each)) for each in job.get("earlier_attempts", [])]
    return [("terms", ", ".join(filter(None, terms))), ("loan", _absence(job)), *earlier]


def _earlier_attempt(attempt: replies.EarlierAttempt) -> str:
    took = f" for {format_duration(attempt['ended_at'] - attempt['started_at'])}" if attempt["ended_at"] else ""
    peak = f", peak {with_gpu(attempt['peak_bytes'], attempt['gpu_peak_bytes'])}" if attempt["peak_bytes"] else ""
    outcome, detail = attempt["outcome"], attempt["detail"]
    if outcome == "failed" and attempt["exit_code"]:
        outcome = f"failed with exit code {attempt['exit_code']}"
    ending = detail if detail and detail.startswith(outcome) else ": ".join(filter(None, [outcome, detail]))
    return f"ran at {clock(attempt['started_at'])}{took}{peak}; {ending}"


def print_facts(facts: Iterable[tuple[str, str | None]]) -> None:
    for label, value in facts:
        if value:
            print(f"{label:8} {printable(value)}")


def outlook(job: replies.Job) -> str:
    """Say what the plan expects of a job."""
    start_at, end_at, deadline_at = job["expected_start_at"], job["expected_end_at"], job["deadline_at"]
    guess = " (a guess: work ahead of it has no --estimate)" if job.get("start_is_guess") else ""
    parts = [f"should start about {clock(start_at)}{guess}"] if start_at else []
    if job["will_miss_deadline"] and deadline_at:
        ending = f", and end about {clock(end_at)}" if end_at else ""
        parts.append(f"will miss its deadline of {clock(deadline_at)}{ending}")
    return "; it ".join(parts)


def clock(at: float) -> str:
    is_today = time.localtime(at)[:3] == time.localtime()[:3]
    return time.strftime("%H:%M" if is_today else "%a %d %b %H:%M", time.localtime(at))


def progress_bar(progress: float) -> str:
    return f"{'█' * round(progress * _BAR_CELLS):·<{_BAR_CELLS}} {progress:4.0%}"


def with_gpu(memory_bytes: int | None, gpu_memory_bytes: int | None) -> str:
    return format_size(memory_bytes) + (f" + {format_size(gpu_memory_bytes)} GPU" if gpu_memory_bytes else "")


def format_rate(bytes_per_s: float | None) -> str:
    return f"{(bytes_per_s or 0) / 1e6:,.0f} MB/s"


def format_window(window_bytes: int) -> str:
    return format_size(window_bytes) if window_bytes else "off"


def load_progress(load: replies.Load) -> str:
    sizes = f"{format_size(load['loaded_bytes'])} of {format_size(load['size_bytes'])}"
    return f"loaded {sizes} in {load['duration_s']:.1f}s, {format_rate(load['bytes_per_s'])}"


def load_facts(load: replies.Load) -> list[tuple[str, str]]:
    ahead = (
        f"{format_size(load['prefetched_bytes'])} read ahead, {format_size(load['unused_bytes'])} of that never used"
    )
    return [
        ("load", ", ".join(filter(None, [load["cache"], load_progress(load), f"{load['major_faults']} major faults"]))),
        ("read", f"{format_size(load['read_bytes'])} from {load['mount'] or 'storage'}; {ahead}"),
        ("window", f"{format_window(load['window_bytes'])} ({load['window_basis']})" if load["window_basis"] else ""),
    ]
