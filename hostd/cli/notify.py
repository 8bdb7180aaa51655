"""`hostd notify test`."""

import click

from hostd.cli import options
from hostd.cli.output import print_json
from hostd.client import Client
from hostd.core.text import printable


@click.group()
def notify() -> None:
    """Check the receivers that hostd tells when something goes wrong."""


@notify.command()
@options.as_json
def test(as_json: bool) -> None:
    """Send a notice to every receiver, and say how each fared. The daemon sends it.

    Exit with 1 if any failed."""
    reply = Client().test_notify()
    if as_json:
        print_json(reply)
    else:
        for each in reply["deliveries"]:
            print(printable(f"{each['receiver']}: {'failed: ' + each['problem'] if each['problem'] else 'sent'}"))
    if any(each["problem"] for each in reply["deliveries"]):
        raise SystemExit(1)


COMMANDS = (notify,)
