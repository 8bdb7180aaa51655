"""Where a job or other work stands, in words."""

from hostd import replies
from hostd.cli.output import load_progress
from hostd.client.messages import waits
from hostd.core.text import printable


def state_of(job: replies.Job) -> str:
    if job.get("stopping"):  # a 0.2.0 daemon does not say
        return "stopping"
    state = job["outcome"] or ("on air" if job["on_air"] else job["state"])
    if job["progress"] is not None:
        return f"{state} ({job['progress']:.0%})"
    return f"{state} ({job['exit_code']})" if state == "failed" and job["exit_code"] else state


def explanation(job: replies.Job) -> str:
    state = f"failed with exit code {job['exit_code']}" if job["outcome"] == "failed" and job["exit_code"] else None
    return ": ".join(filter(None, [state or job["outcome"] or f"is {state_of(job)}", note_on(job)]))


def note_on(job: replies.Job) -> str:
    if job["state"] == "queued" and job["reason"]:
        return str(job["reason"]["message"])
    loading = load_progress(job["load"]) if job["load"] and job["load"]["state"] == "loading" else None
    return "; ".join(filter(None, [job["encoder"], loading, job["detail"]]))


def other_work_label(work: replies.PlannedWork) -> str:
    return {"lease": "the lease {}", "start": "the start of {}", "load": "a load into {}"}[work["kind"]].format(
        work["name"]
    )


def other_work_line(work: replies.PlannedWork) -> str:
    under_way = "is held" if work["kind"] == "lease" else "is under way"
    state = "waits" if work["state"] == "queued" else under_way
    words = waits(work["reason"]["message"]) if work["reason"] else ": ".join(filter(None, [state, work["detail"]]))
    return printable(f"{other_work_label(work)} {words}")
