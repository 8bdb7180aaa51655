"""The commands about jobs that exist: `jobs`, `show`, `logs`, `why`, `wait` and `cancel`."""

import shlex
import sys
import time

import click

from hostd import replies
from hostd.cli import options
from hostd.cli.output import clock, load_facts, load_progress, outlook, print_facts, print_json, with_gpu
from hostd.client import Client
from hostd.client.messages import say, wait_for
from hostd.core.text import printable
from hostd.core.units import format_duration, format_size

_WHY = ("id", "state", "reason", "outcome", "detail", "expected_start_at", "deadline_at", "will_miss_deadline")


@click.command()
@click.option("--state", type=click.Choice(["queued", "running", "finished"]), help="Only jobs in this state.")
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True, help="How many to list.")
@click.option("--before", metavar="ID", help="Only jobs older than this one.")
@options.as_json
def jobs(state: str | None, limit: int, before: str | None, as_json: bool) -> None:
    """List jobs, newest first."""
    page = Client().jobs(state=state, limit=limit, before=before)
    if as_json:
        print_json(page)
    elif not page["jobs"]:
        print("No jobs. Start one with 'hostd run -- COMMAND' or 'hostd submit -- COMMAND'.")
    else:
        from hostd.cli.drawing import print_table

        rows = [
            (job["id"], job["name"], _state(job), _claim(job), _peak(job), _time(job), _note(job))
            for job in page["jobs"]
        ]
        print_table(("ID", "NAME", "STATE", "CLAIM", "PEAK", "TIME", "NOTE"), rows)
        if page["next_before"]:
            say(f"for older jobs, add --before {page['next_before']}")


@click.command()
@options.job_id
@options.as_json
def show(job_id: str, as_json: bool) -> None:
    """Show all that is known about a job."""
    job = Client().job(job_id)
    if as_json:
        print_json(job)
        return
    facts = [
        ("job", f"{job['id']} ({job['name']}), {job['kind']}, priority {job['priority']}"),
        ("state", _explanation(job)),
        ("command", shlex.join(job["command"])),
        ("folder", job["cwd"]),
        ("claim", f"{_claim(job)} ({job['claim_basis']})"),
        ("slots", ", ".join(f"{count} {name}" for name, count in job["slots"].items())),
        ("peak", _peak(job)),
        ("queued", time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(job["queued_at"]))),
        ("time", _time(job)),
        ("after", ", ".join(job["after"])),
        ("estimate", format_duration(job["estimate_s"]) if job["estimate_s"] else ""),
        ("deadline", clock(job["deadline_at"]) if job["deadline_at"] else ""),
        ("plan", outlook(job)),
        *(("output", output) for output in job["outputs"]),
        ("encoder", job["encoder"]),
        ("evicted", f"{format_size(job['evicted_bytes'])} of cached model files" if job["evicted_bytes"] else ""),
        *(load_facts(job["load"]) if job["load"] else ()),
    ]
    for attempt in job["attempts"]:
        facts += [("attempt", _attempt(attempt)), ("dropped", ", ".join(attempt["dropped_options"]))]
    print_facts(facts)


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the job has finished.")
@options.job_id
def logs(job_id: str, follow: bool) -> None:
    """Print a submitted job's output."""
    client = Client()
    if client.job(job_id)["attached"]:
        say(f"job {job_id} has no log: its output went to the terminal that ran it")
        return
    for chunk in client.log(job_id, follow=follow):
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()


@click.command()
@options.job_id
@options.as_json
def why(job_id: str, as_json: bool) -> None:
    """Say why a job is waiting, or how it ended."""
    job = Client().job(job_id)
    if as_json:
        print_json({key: value for key, value in job.items() if key in _WHY})
    else:
        print(printable(f"job {job['id']} {_explanation(job)}"))
        if planned := outlook(job):
            print(f"It {planned}.")


@click.command()
@options.job_id
@options.as_json
def wait(job_id: str, as_json: bool) -> None:
    """Wait for a job to finish, and exit with its exit code.

    A job that did not succeed and has no failing code of its own gives 1.
    """
    job = wait_for(Client().watch(job_id), "finished")
    if as_json:
        print_json(job)
    if job["outcome"] != "succeeded":
        say(printable(f"job {job['id']} {_explanation(job)}"))
        raise SystemExit(job["exit_code"] or 1)


@click.command()
@options.job_id
def cancel(job_id: str) -> None:
    """Stop a job, with all its processes and its container, and wait until they are gone."""
    client = Client()
    client.cancel(job_id)
    shown = None
    for job in client.watch(job_id):
        if (job["state"] == "finished" or job["detail"]) and _explanation(job) != shown:
            shown = _explanation(job)
            say(printable(f"job {job['id']} {shown}"))


def _state(job: replies.Job) -> str:
    state = job["outcome"] or ("on air" if job["on_air"] else job["state"])
    if job["progress"] is not None:
        return f"{state} ({job['progress']:.0%})"
    return f"{state} ({job['exit_code']})" if state == "failed" and job["exit_code"] else state


def _explanation(job: replies.Job) -> str:
    state = f"failed with exit code {job['exit_code']}" if job["outcome"] == "failed" and job["exit_code"] else None
    return ": ".join(filter(None, [state or job["outcome"] or f"is {_state(job)}", _note(job)]))


def _note(job: replies.Job) -> str:
    if job["state"] == "queued" and job["reason"]:
        return str(job["reason"]["message"])
    loading = load_progress(job["load"]) if job["load"] and job["load"]["state"] == "loading" else None
    return "; ".join(filter(None, [job["encoder"], loading, job["detail"]]))


def _attempt(attempt: replies.Attempt) -> str:
    parts = [
        f"{attempt['encoder'] or 'the default encoder'}{' (test)' if attempt['is_test'] else ''}",
        attempt["duration_s"] and f"{attempt['duration_s']:.1f}s",
        attempt["speed"] and f"speed {attempt['speed']:g}x",
        attempt["peak_bytes"] and f"peak {format_size(attempt['peak_bytes'])}",
        f"{attempt['cause']}: {attempt['detail']}" if attempt["cause"] else f"exit code {attempt['exit_code']}",
    ]
    return ", ".join(str(part) for part in parts if part)


def _claim(job: replies.Job) -> str:
    return with_gpu(job["memory_bytes"], job["gpu_memory_bytes"])


def _peak(job: replies.Job) -> str:
    return with_gpu(job["peak_bytes"], job["gpu_peak_bytes"]) if job["peak_bytes"] else ""


def _time(job: replies.Job) -> str:
    return format_duration((job["finished_at"] or time.time()) - job["started_at"]) if job["started_at"] else ""


COMMANDS = (jobs, show, logs, why, wait, cancel)
