"""What Tab offers. click speaks to the shell, and these ask the daemon for the names and ids that suit a command."""

import os
import shlex
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import NoReturn

import click
from click.shell_completion import CompletionItem

from hostd import replies
from hostd.client import Client
from hostd.client.transport import Transport
from hostd.core.text import printable
from hostd.errors import HostdError

_PATIENCE_S = 1.0
_JOBS_READ, _MOST_OFFERED = 200, 50

Completer = Callable[[click.Context, click.Parameter, str], list["CompletionItem[str]"]]
Source = Callable[[Client, click.Context], Iterator[tuple[str, str]]]  # yields each word, and what it stands for


def offering(*sources: Source) -> Completer:
    """With no daemon, a frozen one or one too old to say, it offers nothing and prints nothing."""

    def complete(context: click.Context, _parameter: click.Parameter, begun: str) -> list["CompletionItem[str]"]:
        Transport.on_version = None
        typed = context.params.get("words") or ()
        found = (each for source in sources for each in source(Client(), context))
        suited = ((word, about) for word, about in found if word.startswith(begun) and word not in typed)
        with suppress(HostdError, KeyError, TimeoutError), _time_limit():
            return [
                CompletionItem(_quoted(word), help=printable(about)) for word, about in islice(suited, _MOST_OFFERED)
            ]
        return []

    return complete


def files(_context: click.Context, _parameter: click.Parameter, begun: str) -> list["CompletionItem[str]"]:
    """Leave it to the shell, which offers no files by itself once a program has completion."""
    return [CompletionItem(begun, type="file")]


def jobs(*states: str, where: Callable[[replies.Job], object] = lambda job: True) -> Source:
    """The newest of each state come first."""

    def source(client: Client, _context: click.Context) -> Iterator[tuple[str, str]]:
        for state in states or ("running", "queued", "finished"):
            for job in filter(where, client.jobs(state=state, limit=_JOBS_READ)["jobs"]):
                yield job["id"], f"{job['name']} ({job['outcome'] or job['state']})"

    return source


def services(client: Client, context: click.Context) -> Iterator[tuple[str, str]]:
    """For `hostd service`, only those whose config allows the action."""
    action = context.params.get("action")
    needed = "start" if action in ("restart", "logs") else action
    for service in client.status()["services"]:
        if needed is None or needed in service["actions"]:
            yield service["name"], service["state"]


def presets(client: Client, _context: click.Context) -> Iterator[tuple[str, str]]:
    for preset in client.presets()["presets"]:
        yield preset["name"], preset["description"] or preset["kind"]


def leases(client: Client, _context: click.Context) -> Iterator[tuple[str, str]]:
    for lease in client.status()["leases"]:
        if lease["job_id"] is None:
            yield lease["id"], lease["name"]


def _quoted(word: str) -> str:
    """bash puts a word on the line as it is, where zsh and fish quote it themselves."""
    return shlex.quote(word) if os.environ.get("_HOSTD_COMPLETE") == "bash_complete" else word


@contextmanager
def _time_limit() -> Iterator[None]:
    """A socket's timeout would not do, since connecting to a frozen daemon blocks once its backlog is full."""

    def give_up(_number: int, _frame: object) -> NoReturn:
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, _PATIENCE_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
