"""The owner's controls: `service`, `hold`, `pause` and `resume`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
