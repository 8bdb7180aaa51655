"""`hostd doctor`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
