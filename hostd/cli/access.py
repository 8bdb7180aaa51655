"""The commands that let others in: `token` and `open`."""

import os
import socket
import sys
import time
from ipaddress import ip_address

import click

from hostd._paths import StateDir
from hostd.cli import options
from hostd.cli.output import print_json
from hostd.client import Client
from hostd.client.transport import Transport
from hostd.errors import HostdError

_read_only = click.option("--read-only", is_flag=True, help="Let it look, and change nothing.")


@click.group(invoke_without_command=True)
@click.pass_context
def token(context: click.Context) -> None:
    """Print the first token for the TCP API, or manage named ones."""
    if context.invoked_subcommand:
        return
    path = StateDir.find().token
    try:
        print(path.read_text().strip())
    except OSError as error:
        raise HostdError(f"cannot read {path}: {error.strerror}; 'hostd serve' creates it when it first runs") from None


@token.command()
@click.argument("name")
@_read_only
def create(name: str, read_only: bool) -> None:
    """Make a named token, and print it this once."""
    print(Client().create_token(name, read_only=read_only)["token"])


@token.command("list")
@options.as_json
def list_tokens(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    reply = Client().tokens()
    if as_json:
        print_json(reply)
        return
    from hostd.cli.drawing import print_table

    rows = (
        (each["name"], "read-only" if each["read_only"] else "full", _local_time(each["created_at"]))
        for each in reply["tokens"]
    )
    print_table(("NAME", "ACCESS", "MADE"), rows)


@token.command()
@click.argument("name")
def revoke(name: str) -> None:
    """End a token and its open streams. The one named 'first' is replaced with a new one."""
    Client().revoke_token(name)


@click.command("open")
@_read_only
@click.option("--no-browser", is_flag=True, help="Only print the link and the code.")
def open_page(read_only: bool, no_browser: bool) -> None:
    """Open the web page, signed in. It also prints a one-time code for a phone."""
    listen = Client().status()["listen"]
    if listen is None:
        raise HostdError(
            "the page needs TCP, which is off; set 'listen: 127.0.0.1:7411' in the config and run 'hostd reload'"
        )
    invitation = Transport(StateDir.find()).call("POST", "/v1/sign-in/codes", {"read_only": read_only})
    host, _, port = listen.rpartition(":")
    own_host = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
    code = invitation["code"]
    link = f"http://{own_host}:{port}/#code={code}"
    print(link)

    if ip_address(host.strip("[]")).is_loopback:
        elsewhere = f"From another computer, first run: ssh -L {port}:{listen} {socket.gethostname()}"
    else:
        lan_host = host if own_host == host else socket.gethostname().partition(".")[0] + ".local"
        elsewhere = f"On a phone, go to this box's address, such as http://{lan_host}:{port}, and type {code}"
    minutes = round((invitation["expires_at"] - time.time()) / 60)
    print(f"This signs in one browser, within {minutes} minutes. {elsewhere}", file=sys.stderr)
    # With no desktop, webbrowser would start a text browser, which cannot run the page.
    if not no_browser and any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        import webbrowser

        webbrowser.open(link)


def _local_time(at: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at)) if at else ""


COMMANDS = (token, open_page)
