"""`hostd why`."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress

import click

from hostd import replies
from hostd.cli import completion, job_ids, options
from hostd.cli.job_words import explanation, other_work_line
from hostd.cli.output import clock, outlook, print_json
from hostd.client import Client
from hostd.core.text import printable
from hostd.errors import NotFoundError

_JOB_KEYS = ("id", "state", "reason", "outcome", "detail", "expected_start_at", "deadline_at", "will_miss_deadline")
_SERVICE_KEYS = ("name", "state", "reason", "detail")
_MISHAPS = ("failed", "stopped", "lost")
_JOBS_EXPLAINED = 10  # when none is named
_LOG_LINES, _LOG_TAIL_BYTES, _LONGEST_LOG_LINE = 10, 64 * 1024, 400
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@click.command()
@job_ids.argument(completion.services, completion.jobs("queued", "running", "finished"), required=False)
@options.as_json
def why(words: Sequence[str], as_json: bool) -> None:
    """Say why work is waiting, or how it ended.

    A NAME is a job's, a service's or a lease's. With none, it explains what is waiting now.
    For a job that failed, it adds the last lines of the log.
    """
    client = Client()
    if not words:
        _explain_the_queue(client, as_json)
        return
    names = [word for word in words if not job_ids.is_id(word)]
    others = [each for each in _other_work(client) if each["name"] in names] if names else []
    services = [each for each in client.status()["services"] if each["name"] in names] if names else []
    jobs = list(_jobs(client, words, may_lack={each["name"] for each in others} | {each["name"] for each in services}))
    for service in services:
        if not any(each["kind"] != "lease" and each["name"] == service["name"] for each in others):
            _explain_service(service, as_json)
    for work in others:
        _explain_other(work, as_json)
    for job in jobs:
        _explain_job(client, job, as_json)


def _jobs(client: Client, words: Sequence[str], may_lack: set[str]) -> Iterator[replies.Job]:
    found = []
    for word in words:
        with suppress(*([NotFoundError] if word in may_lack else [])):
            found += job_ids.resolve_to_read(client, [word])
    return map(client.job, dict.fromkeys(found))


def _other_work(client: Client) -> list[replies.PlannedWork]:
    return client.plan().get("other_work", [])  # a daemon from before an upgrade sends none


def _explain_the_queue(client: Client, as_json: bool) -> None:
    plan = client.plan()
    others = [each for each in plan.get("other_work", []) if each["state"] == "queued"]
    queued = [job for job in plan["jobs"] if job["state"] == "queued"]
    for work in others:
        _explain_other(work, as_json)
    for planned in queued[:_JOBS_EXPLAINED]:
        _explain_job(client, client.job(planned["id"]), as_json)
    if as_json:
        return
    if more := queued[_JOBS_EXPLAINED:]:
        print(f"And {len(more)} more; 'hostd jobs --state queued' lists them.")
    if not (others or queued):
        print("Nothing is waiting.")
    for job in client.jobs(outcome=_MISHAPS, order="end", limit=1)["jobs"]:
        which = f"job {job['id']} ({job['name']}), at {clock(job['finished_at'] or job['queued_at'])}"
        print(printable(f"The latest to go wrong was {which}; 'hostd why {job['id']}' says how."))


def _explain_other(work: replies.PlannedWork, as_json: bool) -> None:
    if as_json:
        print_json(work)
        return
    print(other_work_line(work))
    if work["state"] == "queued" and work["start_at"]:
        print(f"It should have room about {clock(work['start_at'])}.")


def _explain_service(service: replies.Service, as_json: bool) -> None:
    if as_json:
        print_json({key: value for key, value in service.items() if key in _SERVICE_KEYS})
    else:
        print(printable(": ".join(filter(None, [f"{service['name']} is {service['state']}", _cause(service)]))))


def _cause(service: replies.Service) -> str | None:
    """Say why a service that is not coming up is as it is."""
    name = shlex.quote(service["name"])
    if service["detail"] or service["state"] not in ("down", "asleep"):
        return service["detail"]
    if service["lent"]:
        return "it has lent its memory, and 'hostd plan' shows until when"
    if service["goal"] == "stopped":
        return f"it was stopped on command, and 'hostd service start {name}' starts it"
    if service["goal"] == "asleep":
        return f"it was put to sleep on command, and a request or 'hostd service wake {name}' wakes it"
    if service.get("on_demand"):
        return "it is on demand, so the next request starts it"
    return f"'hostd service start {name}' starts it" if "start" in service["actions"] else "hostd only watches it"


def _explain_job(client: Client, job: replies.Job, as_json: bool) -> None:
    if as_json:
        print_json({key: value for key, value in job.items() if key in _JOB_KEYS})
        return
    print(printable(f"job {job['id']} {explanation(job)}"))
    if planned := outlook(job):
        print(f"It {planned}.")
    has_gone_wrong = job["started_at"] and job["outcome"] not in (None, "succeeded", "cancelled")
    if has_gone_wrong and job["attached"]:
        print("It has no log: its output went to the terminal that ran it.")
    elif has_gone_wrong and (lines := _last_lines(client, job["id"])):
        print("Its log ends:", *lines, sep="\n  ")


def _last_lines(client: Client, job_id: str) -> list[str]:
    """Show them as a terminal would have: without colours, and with only the last state of a progress bar."""
    text = _COLOUR.sub("", client._log_tail(job_id, _LOG_TAIL_BYTES).decode(errors="replace"))
    lines = [line.rstrip().rpartition("\r")[2] for line in text.split("\n") if line.strip()]
    return [printable(line.expandtabs()[:_LONGEST_LOG_LINE]) for line in lines[-_LOG_LINES:]]


COMMANDS = (why,)
