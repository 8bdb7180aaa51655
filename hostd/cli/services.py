"""`hostd service`."""

import time
from typing import Literal, get_args

import click

from hostd import replies
from hostd.cli import completion, options
from hostd.cli.output import clock, print_json
from hostd.client import Client
from hostd.client.messages import fail, say
from hostd.core.text import printable

_LOOK_GAP_S = 0.2
_REACHED = {"start": "ready", "wake": "ready", "sleep": "asleep", "stop": "down", "restart": "ready"}


@click.command()
@click.argument("action", metavar="ACTION", type=click.Choice([*get_args(replies.ServiceAction), "logs"]))
@click.argument("name", shell_complete=completion.offering(completion.services))
@click.option("--no-wait", is_flag=True, help="Return at once. 'hostd status' shows how it goes.")
@click.option("--force", is_flag=True, help="For stop: kill it now, and cut its running requests.")
@click.option("--now", is_flag=True, help="For wake: say whose work has its memory, and then keep it up.")
@click.option("--for", "duration", type=options.duration, help="For wake --now: how long to keep it up. Default: 1h.")
@click.option("-n", "--lines", type=click.IntRange(1, 10_000), default=100, show_default=True, help="For logs.")
@options.as_json
def service(
    action: replies.ServiceAction | Literal["logs"],
    name: str,
    no_wait: bool,
    force: bool,
    now: bool,
    duration: float | None,
    lines: int,
    as_json: bool,
) -> None:
    """Start, stop or wake a model server, or show its log.

    NAME is a service in the config. ACTION is one of these:

    \b
    start    Start it once it fits.
    stop     Stop it, and keep it down until a start or a reboot.
    restart  Stop it and start it, as after a change to its command.
    sleep    Free its memory until a request or a wake.
    wake     Bring it back from a sleep or a loan.
    logs     Print the end of its output.

    A start or wake interrupts the preemptible jobs in its way, and waits until it fits.
    The others wait for running requests, up to the service's drain_timeout.
    Ctrl-C calls none of them off.
    """
    _check_options(action, name, force=force, now=now, has_duration=duration is not None)
    client = Client()
    if action == "logs":
        log = client.service_log(name, lines)
        if as_json:
            print_json(replies.ServiceLog(lines=log))
        elif log:
            click.echo("\n".join(log))
        return
    seen = first = _wake_now(client, name, duration) if now else client.control(name, action, force=force)
    if not no_wait:
        seen = _follow(client, seen)
    if as_json:
        print_json({**first, **seen})
    if no_wait:
        if now and seen["reason"]:  # what is in its way may be no job
            say(printable(f"{name}: {seen['reason']['message']}"))
        return
    if seen["state"] != ("down" if action == "sleep" and seen.get("on_demand") else _REACHED[action]) or seen["failed"]:
        fail(printable(f"{name} is {seen['state']}: {seen['detail'] or 'a request or another command came first'}"))
    start = seen["last_start"] if seen["state"] == "ready" else None
    times = [
        start and f"its last start took {start['ready_s']:.1f}s",
        start and start["first_token_s"] and f"{start['first_token_s']:.1f}s to the first token",
    ]
    kept = (until := seen.get("pinned_until")) and f"it is kept up until {clock(until)}"
    say(printable(", ".join(map(str, filter(None, [f"{name} is {seen['state']}", *times, kept, seen["detail"]])))))


def _check_options(action: str, name: str, *, force: bool, now: bool, has_duration: bool) -> None:
    if force and action != "stop":
        raise click.UsageError(f"--force is only for stop; try 'hostd service stop --force {name}'")
    if (now or has_duration) and not (now and action == "wake"):
        raise click.UsageError(f"--now and --for go together with wake; try 'hostd service wake {name} --now --for 2h'")


def _wake_now(client: Client, name: str, duration: float | None) -> replies.Service:
    woken = client.wake_now(name, duration)
    for each in woken["awaited"]:
        ends_at = each["ends_at"]
        if ends_at is None:
            end = "nothing says when it will end"
        else:
            end = (
                f"it should end about {clock(ends_at)} (a guess)"
                if each["is_guess"]
                else f"it ends by {clock(ends_at)}"
            )
        way_out = f"; 'hostd cancel {each['job_id']}' ends it now" if each["job_id"] else ""
        say(printable(f"{_label(each)} is not preemptible, and {end}{way_out}"))
    for each in woken["interrupted"]:
        when = "will be interrupted after that" if woken["awaited"] else "is interrupted"
        say(printable(f"{_label(each)} {when}, and goes back in the queue"))
    return woken


def _label(borrower: replies.Borrower) -> str:
    return f"job {borrower['job_id']} ({borrower['name']})" if borrower["job_id"] else f"the lease {borrower['name']}"


def _follow(client: Client, seen: replies.Service) -> replies.Service:
    shown = None
    while seen["changing"] and not seen["failed"]:
        reason = seen["reason"] or {"code": seen["detail"], "message": seen["detail"]}
        if reason["code"] and reason["code"] != shown:
            say(printable(f"{seen['name']}: {reason['message']}"))
            shown = reason["code"]
        time.sleep(_LOOK_GAP_S)
        [seen] = [each for each in client.status()["services"] if each["name"] == seen["name"]]
    return seen


COMMANDS = (service,)
