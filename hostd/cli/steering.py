"""`hostd change` and `hostd interrupt`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

from hostd import replies
from hostd.cli import completion, job_ids, options
from hostd.cli.output import print_json, say_outlook
from hostd.client import Client
from hostd.client.messages import say
from hostd.errors import HostdError


@click.command()
@job_ids.argument(completion.jobs("queued"))
@click.option("--priority", type=click.IntRange(1, 10), help="Higher goes first.")
@click.option("--memory", type=options.size, help="Host or unified memory, such as 24GiB.")
@click.option("--gpu-memory", type=options.size, help="Memory on a card; on a GB10, added to --memory.")
@click.option("--deadline", metavar="TIME", help="Finish by then if it can be done: 07:00, 3h, or none.")
@click.option("--at", metavar="TIME", help="Do not start before then: 01:00, 3h, or now.")
@options.as_json
def change(words: tuple[str, ...], as_json: bool, **changes: Any) -> None:
    """Change the priority, size, deadline or start of queued jobs."""
    if all(value is None for value in changes.values()):
        raise click.UsageError("nothing would change; give --priority, --memory, --gpu-memory, --deadline or --at")
    client = Client()
    for job in _each(job_ids.resolve(client, words), lambda job_id: client.change(job_id, **changes)):
        if as_json:
            print_json(job)
        else:
            say(f"job {job['id']} is changed" + ("" if job["state"] == "queued" else ", and has started"))
            say_outlook(job)


@click.command()
@job_ids.argument(completion.jobs("running", where=lambda job: job["preemptible"]))
@click.option("--for", "duration", type=options.duration, help="Do not start it again for this long.")
def interrupt(words: tuple[str, ...], duration: float | None) -> None:
    """Have preemptible jobs save their work and go back in the queue. Wait until they have.

    Each keeps its place, so without --for it starts again as soon as it fits.
    """
    client, told = Client(), []

    def tell(job_id: str) -> replies.Job:
        before = client.job(job_id)
        client.interrupt(job_id, duration)
        return before

    try:
        for job in _each(job_ids.resolve(client, words), tell):
            told.append(job)
    finally:  # those that were told are awaited, even if another is refused
        for job in told:
            _await_stop(client, job)


def _await_stop(client: Client, before: replies.Job) -> None:
    for job in client.watch(before["id"]):
        if job["outcome"]:
            say(f"job {job['id']} ended first, as {job['outcome']}")
        elif job["interruptions"] > before["interruptions"]:
            say(f"job {job['id']} was interrupted, and is {job['state']} again")
            return


def _each(ids: Iterable[str], act: Callable[[str], replies.Job]) -> Iterator[replies.Job]:
    """One job that is refused does not keep the rest from their turn."""
    has_failed = False
    for job_id in ids:
        try:
            yield act(job_id)
        except HostdError as error:
            say(str(error))
            has_failed = True
    if has_failed:
        raise SystemExit(1)


COMMANDS = (change, interrupt)
