"""The commands about jobs that exist: `jobs`, `show`, `logs`, `wait` and `cancel`."""

import shlex
import sys
import time
from collections import Counter
from collections.abc import Sequence

import click

from hostd import replies
from hostd.cli import completion, job_ids, options
from hostd.cli.job_words import explanation, note_on, other_work_label, state_of
from hostd.cli.output import attempt_facts, clock, load_facts, outlook, print_facts, print_json, with_gpu
from hostd.cli.since import parse_since
from hostd.client import Client
from hostd.client.messages import say, wait_for
from hostd.core.jobs import Outcome
from hostd.core.text import printable
from hostd.core.units import format_duration, format_size


@click.command()
@click.option("--state", type=click.Choice(["queued", "running", "finished"]), help="Only jobs in this state.")
@click.option(
    "--outcome",
    "outcomes",
    type=click.Choice([each.value for each in Outcome]),
    multiple=True,
    help="Only jobs that ended this way. It may be repeated.",
)
@click.option("--since", type=parse_since, metavar="TIME", help="Leave out jobs that had ended by then: 22:00, or 12h.")
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True, help="How many to list.")
@click.option("--before", metavar="ID", help="Only jobs older than this one.")
@options.as_json
def jobs(
    state: str | None, outcomes: Sequence[str], since: float | None, limit: int, before: str | None, as_json: bool
) -> None:
    """List jobs, newest first."""
    client = Client()
    page = client.jobs(state=state, limit=limit, before=before, outcome=outcomes, since=since)
    if as_json:
        print_json(page)
        return
    if not page["jobs"] and (state or outcomes or before or since is not None):
        print("No jobs match.")
    elif not page["jobs"]:
        print("No jobs. Start one with 'hostd run -- COMMAND' or 'hostd submit -- COMMAND'.")
    else:
        from hostd.cli.drawing import print_table

        rows = [
            (job["id"], job["name"], state_of(job), _claim(job), _peak(job), *_span(job), _time(job), note_on(job))
            for job in page["jobs"]
        ]
        print_table(("ID", "NAME", "STATE", "CLAIM", "PEAK", "START", "END", "TIME", "NOTE"), rows)
        if page["next_before"]:
            say(f"for older jobs, add --before {page['next_before']}")
    if state in (None, "queued") and not (outcomes or before):
        _say_what_is_left_out(client.plan(), page, state)


def _say_what_is_left_out(plan: replies.Plan, page: replies.JobPage, state: str | None) -> None:
    """A long job soon drops off the newest page, and jobs are not all that waits."""
    oldest_id = int(page["next_before"] or 0)
    older = Counter(job["state"] for job in plan["jobs"] if int(job["id"]) < oldest_id and state is None)
    for each, count in older.items():
        say(f"{count} older {'job is' if count == 1 else 'jobs are'} still {each}; add --state {each}")
    if waiting := [other_work_label(each) for each in plan.get("other_work", []) if each["state"] == "queued"]:
        say(printable(f"also waiting: {', '.join(waiting)}; see 'hostd why'"))


@click.command()
@job_ids.argument(completion.jobs())
@options.as_json
def show(words: Sequence[str], as_json: bool) -> None:
    """Show all that is known about jobs."""
    for index, job in enumerate(_to_read(Client(), words)):
        if as_json:
            print_json(job)
        else:
            print(end="\n" if index else "")
            print_facts(_facts(job))


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the job has finished.")
@job_ids.argument(completion.jobs(where=lambda job: not job["attached"]))
def logs(words: Sequence[str], follow: bool) -> None:
    """Print submitted jobs' output, one job after another."""
    client = Client()
    found = _to_read(client, words)
    for job in found:
        if job["attached"]:
            say(f"job {job['id']} has no log: its output went to the terminal that ran it")
            continue
        if len(found) > 1:
            say(printable(f"job {job['id']} ({job['name']}):"))
        is_empty = True
        for chunk in client.log(job["id"], follow=follow):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
            is_empty = False
        if is_empty:
            say(printable(f"the log is empty; job {job['id']} {explanation(client.job(job['id']))}"))


@click.command()
@job_ids.argument(completion.jobs("running", "queued"))
@options.as_json
def wait(words: Sequence[str], as_json: bool) -> None:
    """Wait for jobs to finish.

    The exit code is that of the first job that did not succeed.
    A job that did not succeed and has no failing code of its own gives 1.
    """
    client, exit_code = Client(), 0
    for job in _to_read(client, words):
        job = wait_for(client.watch(job["id"]), "finished")
        if as_json:
            print_json(job)
        if job["outcome"] != "succeeded" or job.get("overrun_bytes"):
            say(printable(f"job {job['id']} {explanation(job)}"))
        if job["outcome"] != "succeeded":
            exit_code = exit_code or job["exit_code"] or 1
    raise SystemExit(exit_code)


@click.command()
@job_ids.argument(completion.jobs("running", "queued"))
def cancel(words: Sequence[str]) -> None:
    """Stop jobs, with all their processes and containers. Wait until they are gone."""
    client = Client()
    found = [client.job(job_id) for job_id in job_ids.resolve(client, words)]  # so a mistyped id cancels nothing
    # The queued and the newest first, or one would start in the room that another leaves, or be skipped because of it.
    for job in sorted(found, key=lambda job: (job["state"] != "queued", -int(job["id"]))):
        client.cancel(job["id"])
    for each in found:
        if each["state"] == "finished":
            say(printable(f"job {each['id']} had already ended, as {each['outcome']}"))
            continue
        shown = None
        for job in client.watch(each["id"]):
            if (job["state"] == "finished" or job["detail"]) and explanation(job) != shown:
                shown = explanation(job)
                say(printable(f"job {job['id']} {shown}"))


def _to_read(client: Client, words: Sequence[str]) -> list[replies.Job]:
    return [client.job(job_id) for job_id in job_ids.resolve_to_read(client, words)]


def _facts(job: replies.Job) -> list[tuple[str, str | None]]:
    facts: list[tuple[str, str | None]] = [
        ("job", f"{job['id']} ({job['name']}), {job['kind']}, priority {job['priority']}"),
        ("state", explanation(job)),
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
        *attempt_facts(job),
        *(("warning", warning) for warning in job.get("warnings", ())),
        *(("output", output) for output in job["outputs"]),
        ("encoder", job["encoder"]),
        ("evicted", f"{format_size(job['evicted_bytes'])} of cached model files" if job["evicted_bytes"] else ""),
        *(load_facts(job["load"]) if job["load"] else ()),
    ]
    for attempt in job["attempts"]:
        facts += [("attempt", _attempt(attempt)), ("dropped", ", ".join(attempt["dropped_options"]))]
    return facts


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


def _span(job: replies.Job) -> tuple[str, str]:
    """A time that the plan only expects is marked with a tilde."""
    return _moment(job["started_at"], job["expected_start_at"]), _moment(job["finished_at"], job["expected_end_at"])


def _moment(actual_at: float | None, expected_at: float | None) -> str:
    if not (at := actual_at or expected_at):
        return ""
    is_today = time.localtime(at)[:3] == time.localtime()[:3]
    return ("" if actual_at else "~") + time.strftime("%H:%M" if is_today else "%d %b %H:%M", time.localtime(at))


def _time(job: replies.Job) -> str:
    return format_duration((job["finished_at"] or time.time()) - job["started_at"]) if job["started_at"] else ""


COMMANDS = (jobs, show, logs, wait, cancel)
