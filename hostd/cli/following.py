"""Following, on a terminal, a job that the daemon runs."""

import signal

from hostd import replies
from hostd.cli.output import load_progress, progress_bar
from hostd.client import Client
from hostd.client.messages import fail, say, tick, wait_for
from hostd.core.text import printable


def follow(client: Client, job_id: str) -> replies.Job:
    """Show why it waits and how far it has got, until it has finished. Ctrl-C cancels it."""
    signal.signal(signal.SIGINT, lambda _number, _frame: client.cancel(job_id))
    updates = client.watch(job_id)
    job, problem = wait_for(updates, "running", "finished"), None
    for job in updates:
        tick("")
        if job["state"] == "queued":
            job = wait_for(updates, "running", "finished")
        if job["state"] == "running":
            load = job["load"]
            if load and load["state"] == "stalled" and load["problem"] != problem:
                say(printable(f"job {job_id} has stalled: {load['problem']}"))
            problem = load["problem"] if load else None
            tick(load_progress(load) if load and load["state"] != "done" else progress_bar(job["progress"] or 0))
    return job


def end_as(job: replies.Job) -> None:
    if job["outcome"] not in (None, "succeeded"):
        fail(printable(": ".join(filter(None, [f"job {job['id']} {job['outcome']}", job["detail"]]))))
