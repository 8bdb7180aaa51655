"""The commands about presets and schedules."""

import click

COMMANDS: tuple[click.Command, ...] = ()
