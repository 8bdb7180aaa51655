"""The `hostd` command."""

import signal
import sys
from pathlib import Path

import click

from hostd import __version__
from hostd.cli.commands import Commands
from hostd.client.messages import fail, say
from hostd.client.transport import Transport
from hostd.errors import HostdError

_other_versions: set[str | None] = set()


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog="'hostd COMMAND --help' describes one command.",
)
@click.version_option(__version__, prog_name="hostd")
def cli() -> None:
    """One memory ledger for a home AI box. Work that you start through hostd waits until it fits."""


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
