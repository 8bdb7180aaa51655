"""`hostd service`."""

import time
from typing import Literal, get_args

import click

from hostd import replies
from hostd.cli import options
from hostd.cli.output import print_json
from hostd.client import Client
from hostd.client.messages import fail, say
from hostd.core.text import printable

_LOOK_GAP_S = 0.2
_REACHED = {"start": "ready", "wake": "ready", "sleep": "asleep", "stop": "down", "restart": "ready"}


@click.command()
@click.argument("action", type=click.Choice([*get_args(replies.ServiceAction), "logs"]))
@click.argument("name")
@click.option("--no-wait", is_flag=True, help="Return at once. 'hostd status' shows how it goes.")
@click.option("--force", is_flag=True, help="For stop: kill it now, and cut its running requests.")
@click.option("-n", "--lines", type=click.IntRange(1, 10_000), default=100, show_default=True, help="For logs.")
@options.as_json
def service(
    action: replies.ServiceAction | Literal["logs"], name: str, no_wait: bool, force: bool, lines: int, as_json: bool
) -> None:
    """Start, stop, restart, sleep or wake a service that the config names, or show the end of its log.

    A start or wake waits until it fits. The others wait for running requests, up to the service's drain_timeout.
    Ctrl-C calls none of them off.
    """
    if force and action != "stop":
        raise click.UsageError(f"--force is only for stop; try 'hostd service stop --force {name}'")
    client = Client()
    if action == "logs":
        log = client.service_log(name, lines)
        if as_json:
            print_json(replies.ServiceLog(lines=log))
        elif log:
            click.echo("\n".join(log))
        return
    seen = client.control(name, action, force=force)
    if not no_wait:
        seen = _follow(client, seen)
    if as_json:
        print_json(seen)
    if no_wait:
        return
    if seen["state"] != ("down" if action == "sleep" and seen.get("on_demand") else _REACHED[action]) or seen["failed"]:
        fail(printable(f"{name} is {seen['state']}: {seen['detail'] or 'a request or another command came first'}"))
    start = seen["last_start"] if seen["state"] == "ready" else None
    times = [
        start and f"its last start took {start['ready_s']:.1f}s",
        start and start["first_token_s"] and f"{start['first_token_s']:.1f}s to the first token",
    ]
    say(printable(", ".join(map(str, filter(None, [f"{name} is {seen['state']}", *times, seen["detail"]])))))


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
