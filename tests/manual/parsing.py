"""Checking the `hostd` lines of a block that cannot be run."""

import re
import shlex

import click

from hostd.cli.main import cli

_HOSTD_LINE = re.compile(r"(?:^|[;&|(] *)hostd (?!ffmpeg|--)((?:'[^']*'|\"[^\"]*\"|[^;&|()<>\n])*)", re.MULTILINE)


def parse_hostd_lines(script):
    """Raise what the real command would for an unknown command or option, or a bad value."""
    for line in _HOSTD_LINE.findall(re.sub(r" #.*|\\\n", "", script)):
        command, words = cli, shlex.split(line)
        while words and isinstance(command, click.Group):
            _, command, words = command.resolve_command(click.Context(command), words)
        try:
            command.make_context(command.name, words)
        except click.BadParameter as error:
            if "does not exist" not in error.message:  # the reader's own files
                raise
