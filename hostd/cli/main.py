"""The `hostd` command."""

import signal
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import click

from hostd import __version__
from hostd.client.messages import fail, say
from hostd.client.transport import Transport
from hostd.errors import HostdError

# The likeliest first, since each module is imported only until the command is found.
_MODULES = (
    *("work", "jobs", "status", "video", "image", "models", "batches", "presets", "services", "controls"),
    *("steering", "planning", "access", "daemon", "setup", "importing", "doctor", "notify"),
)
_other_versions: set[str | None] = set()


def _commands() -> Iterator[click.Command]:
    return (command for module in _MODULES for command in import_module(f"hostd.cli.{module}").COMMANDS)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *(str(command.name) for command in _commands())])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return next((command for command in _commands() if command.name == cmd_name), self.commands.get(cmd_name))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="hostd")
def cli() -> None:
    """One memory ledger for a home AI box. Work that you start through hostd waits until it fits."""


@cli.command("ffmpeg")
def _ffmpeg_in_help() -> None:
    """Stand in for ffmpeg, and fall back from NVENC to the CPU."""


def _note_version(version: str | None) -> None:
    """Before 0.3.0 the daemon did not say."""
    if version != __version__ and version not in _other_versions:
        _other_versions.add(version)
        how = "'systemctl --user restart hostd' if it is a service"
        say(f"this is hostd {__version__}, and the daemon is {version or 'older'}; restart it ({how}). Jobs carry on.")


def main() -> None:
    is_linked = Path(sys.argv[0]).name == "ffmpeg"
    if is_linked or sys.argv[1:2] == ["ffmpeg"]:  # click would take some of ffmpeg's arguments for its own
        from hostd.cli import ffmpeg

        ffmpeg.main() if is_linked else ffmpeg.stand_in(sys.argv[2:])
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a wait as it would end any program
    Transport.on_version = _note_version
    try:
        cli(prog_name="hostd")
    except KeyError as missing:
        if not _other_versions:
            raise
        fail(f"the running daemon does not report {missing}; restart it")
    except HostdError as error:
        fail(str(error))
