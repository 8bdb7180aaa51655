"""`hostd render`, `hostd stream`, and the entry of `hostd ffmpeg` in the help."""

import sys
from pathlib import Path
from typing import Any

import click

from hostd._paths import StateDir, current_folder
from hostd.cli import completion, job_ids, options
from hostd.cli.output import print_queued, progress_bar
from hostd.client import Client
from hostd.client.attached import prepare_to_wrap
from hostd.client.messages import say, waits
from hostd.core.encodes import Mode
from hostd.video.arguments import parse_arguments
from hostd.video.attempts.render import render as drive_render
from hostd.video.attempts.ticket import Ticket
from hostd.video.translate import with_cuda_scripts_inlined

_encoder = click.option(
    "--encoder",
    type=click.Choice([mode.value for mode in Mode]),
    default=Mode.AUTO.value,
    envvar="HOSTD_ENCODER",
    help="auto (default) falls back to the CPU. nvenc waits for NVENC and never falls back.",
)


@click.command()
@click.argument("spec_path", metavar="SPEC", type=click.Path(dir_okay=False, path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write here, and not to the spec's output.")
@click.option("-y", "--overwrite", is_flag=True, help="Replace the output if it exists.")
@click.option("--detach", is_flag=True, help="Leave it to the daemon, and print the job's id.")
@_encoder
@options.priority
@options.timing
@options.limits
@options.name
def render(spec_path: Path, output: Path | None, detach: bool, **terms: Any) -> None:
    """Make a video from a YAML or JSON spec. A job file beside the video names the encoder."""
    from hostd._yaml_file import read_model
    from hostd.video.spec.model import Spec

    spec = read_model(spec_path, Spec).model_dump(exclude_unset=True)
    spec |= {"output": str(output.absolute())} if output else {}
    folder = str(spec_path.absolute().parent)
    terms["after"] = job_ids.resolve(Client(), terms["after"])
    if detach:
        print_queued(Client().render(spec, cwd=folder, **terms), as_json=False)
        return
    prepare_to_wrap()
    ticket = Ticket.ask(StateDir.find(), {"spec": spec, "cwd": folder, **terms})
    words = ticket.launch.command[1:]
    try:
        drive_render(ticket, words, writes_job_file=True, show_progress=_ProgressMeter().show)
    except SystemExit as ending:
        if ending.code == 0:
            say(f"made {words[-1]} with {ticket.launch.attempts[-1].encoder}")
        raise


class _ProgressMeter:
    """A bar on a terminal, and a line for each tenth in a log."""

    def __init__(self) -> None:
        self._tenths = 0

    def show(self, progress: float) -> None:
        if sys.stderr.isatty():
            print(progress_bar(progress), end="\r", file=sys.stderr, flush=True)
        elif int(progress * 10) > self._tenths:
            self._tenths = int(progress * 10)
            say(f"{progress:.0%}")


@click.command(context_settings={"allow_interspersed_args": False})
@_encoder
@options.priority
@options.name
@click.argument("arguments", metavar="-- FFMPEG_ARGUMENTS", nargs=-1, required=True, shell_complete=completion.files)
def stream(arguments: tuple[str, ...], **terms: Any) -> None:
    """Keep a live channel on air until it is cancelled. Print its job's id.

    The daemon starts it again whenever it stops, also after a reboot.
    """
    words = with_cuda_scripts_inlined(parse_arguments(arguments)).words()
    job = Client()._create_job(kind="stream", arguments=words, cwd=current_folder(), **terms)
    print(job["id"])
    delay = f"it {waits(job['reason']['message'])}. " if job["reason"] else ""
    say(f"{delay}'hostd logs -f {job['id']}' follows the stream, and 'hostd cancel {job['id']}' ends it")


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False, options_metavar="")
@click.argument("arguments", metavar="FFMPEG_ARGUMENTS", nargs=-1, shell_complete=completion.files)
def ffmpeg(arguments: tuple[str, ...]) -> None:
    """Stand in for ffmpeg, and fall back from NVENC to the CPU."""
    # This is for the help and completion. `main` runs it, since click would take some of its arguments.


COMMANDS = (render, stream, ffmpeg)
