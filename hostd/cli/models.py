"""The commands about models: `fit`, `load` and `tune`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
