"""`hostd status`."""

import click

from hostd.cli import options
from hostd.cli.output import print_json
from hostd.client import Client


@click.command()
@options.as_json
def status(as_json: bool) -> None:
    """Show who holds the memory, and what is left."""
    reply = Client().status()
    if as_json:
        print_json(reply)
    else:
        from hostd.cli.drawing import print_status

        print_status(reply)


COMMANDS = (status,)
