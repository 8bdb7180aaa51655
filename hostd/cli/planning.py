"""`hostd plan` and `hostd simulate`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
