"""Turning what the owner typed, ids and names, into job ids.

A word of digits is always an id. A command that changes a job never picks among several of one name.
"""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import click

from hostd import replies
from hostd.cli import completion
from hostd.client import Client
from hostd.errors import ConflictError, NotFoundError

_PAGE = 100
_IDS_SHOWN = 10

_Command = Callable[..., None]


def argument(*offered: completion.Source, required: bool = True) -> Callable[[_Command], _Command]:
    """Tab completes it with what is `offered`."""
    metavar, complete = "ID|NAME..." if required else "[ID|NAME]...", completion.offering(*offered)
    return click.argument("words", metavar=metavar, nargs=-1, required=required, shell_complete=complete)


def resolve(client: Client, words: Iterable[str]) -> list[str]:
    """For a command that changes unfinished jobs: a name means the one unfinished job that has it."""
    return _once_each(word if is_id(word) else _only(word, _current(client, word)) for word in words)


def resolve_to_retry(client: Client, words: Iterable[str]) -> list[str]:
    """A name means the one job of that name that has not succeeded since the last that did."""
    return _once_each(word if is_id(word) else _only(word, _since_success(client, word)) for word in words)


def resolve_to_read(client: Client, words: Iterable[str]) -> list[str]:
    """For a command that changes nothing: a name means every unfinished job that has it, or else the latest."""
    return _once_each(each for word in words for each in ([word] if is_id(word) else _current(client, word)))


def is_id(word: str) -> bool:
    return word.isascii() and word.isdecimal()


def _once_each(job_ids: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(job_ids))


def _only(name: str, job_ids: Sequence[str]) -> str:
    if len(job_ids) > 1:
        listed = " ".join(job_ids[:_IDS_SHOWN]) + (" ..." if len(job_ids) > _IDS_SHOWN else "")
        raise ConflictError(f"{len(job_ids)} jobs are named {name!r}; give the ids that you mean: {listed}")
    return job_ids[0]


def _current(client: Client, name: str) -> list[str]:
    # Queued before running, so that a job which starts in between is seen twice rather than never.
    unfinished = {job["id"] for state in ("queued", "running") for job in _named(client, name, state)}
    return sorted(unfinished, key=int) or _latest(client, name)


def _since_success(client: Client, name: str) -> list[str]:
    job_ids = []
    for job in _named(client, name, "finished"):
        if job["outcome"] == "succeeded":
            break
        job_ids.append(job["id"])
    return job_ids[::-1] or _latest(client, name)


def _latest(client: Client, name: str) -> list[str]:
    if latest := [job["id"] for job in islice(_named(client, name), 1)]:
        return latest
    raise NotFoundError(f"there is no job {name!r}; {_advice(client, name)}")


def _advice(client: Client, name: str) -> str:
    from difflib import get_close_matches

    services = [each["name"] for each in client.status()["services"]]
    if name in services:
        return f"for the service, use 'hostd service ACTION {shlex.quote(name)}', with an action such as logs or stop"
    close = get_close_matches(name, {*services, *(job["name"] for job in client.jobs(limit=_PAGE)["jobs"])}, n=1)
    guess = f"did you mean {'the service ' * (close[0] in services)}{close[0]!r}? " if close else ""
    return f"{guess}'hostd jobs' lists them"


def _named(client: Client, name: str, state: str | None = None) -> Iterator[replies.Job]:
    """Newest first."""
    before = None
    while True:
        page = client.jobs(state=state, name=name, limit=_PAGE, before=before)
        yield from page["jobs"]
        if not (before := page["next_before"]):
            return
