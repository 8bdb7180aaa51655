"""The `hostd` command."""

import signal
import sys
from pathlib import Path

import click

from hostd import __version__
from hostd.cli import (
    access,
    controls,
    daemon,
    ffmpeg,
    jobs,
    models,
    planning,
    presets,
    services,
    setup,
    status,
    video,
    work,
)
from hostd.driver.messages import fail
from hostd.errors import HostdError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="hostd")
def cli() -> None:
    """One memory ledger for a home AI box. Work that you start through hostd waits until it fits."""


@cli.command("ffmpeg")
def _ffmpeg_in_help() -> None:
    """Stand in for ffmpeg, and fall back from NVENC to the CPU."""


for _module in (daemon, setup, access, status, work, video, jobs, models, services, controls, planning, presets):
    for _command in _module.COMMANDS:
        cli.add_command(_command)


def main() -> None:
    if Path(sys.argv[0]).name == "ffmpeg":
        ffmpeg.main()
    if sys.argv[1:2] == ["ffmpeg"]:  # click would take some of ffmpeg's arguments for its own
        ffmpeg.stand_in(sys.argv[2:])
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a wait as it would end any program
    try:
        cli(prog_name="hostd")
    except HostdError as error:
        fail(str(error))
