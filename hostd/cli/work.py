"""`hostd run` and `hostd submit`."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import click

from hostd import replies
from hostd._paths import StateDir, current_folder
from hostd.cli import completion, job_ids, options
from hostd.cli.output import print_queued
from hostd.client import Client, attached
from hostd.client.messages import EXIT_NOT_RUN, fail, say
from hostd.core.units import format_duration, format_size
from hostd.errors import HostdError
from hostd.models.stores import stores_in
from hostd.runner.folder import JobFolder, Result
from hostd.runner.signals import signals_held
from hostd.runner.wrapper import exit_like, original_environment, run_command

_CLAIM_OPTIONS = (
    click.option(
        "--memory",
        type=options.size,
        help="Host or unified memory, such as 24GiB. Default: the same command's earlier peak plus a quarter, "
        "or 1GiB the first time. GPU and container work must give a size or a model the first time.",
    ),
    click.option("--gpu", is_flag=True, help="Take a gpu slot."),
    click.option(
        "--gpu-memory", type=options.size, help="Memory on a card; on a GB10, added to --memory. Implies --gpu."
    ),
    click.option(
        "--model",
        shell_complete=completion.files,
        help="A path, Hugging Face id or Ollama name. Claim its estimate, and read it ahead.",
    ),
    options.context,
    options.readahead,
    click.option(
        "--pattern",
        type=click.Choice(["sequential", "sparse"], case_sensitive=False),
        help="How the command reads the model. Nothing is read ahead of a sparse loader.",
    ),
    options.shards,
    click.option("--container", metavar="NAME", help="Count this Docker container. 'docker run' needs no flag."),
    options.priority,
    options.timing,
    options.limits,
    options.name,
    click.argument("command", nargs=-1, required=True, shell_complete=completion.files),
)
_OPTIONS_END_AT_THE_COMMAND = {"allow_interspersed_args": False}


def _claim_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_CLAIM_OPTIONS):
        function = option(function)
    return function


@click.command(context_settings=_OPTIONS_END_AT_THE_COMMAND)
@_claim_options
def run(**given: Any) -> None:
    """Wait until COMMAND fits, then run it here.

    It has this terminal, folder and environment, gets your signals, and gives its own exit code.
    The exit code is 125 if hostd could not start it.
    """
    attached.prepare_to_wrap()
    client = Client()
    try:
        job = attached.await_admission(client, _create(client, given, attached=True))
    except HostdError as error:
        fail(str(error), EXIT_NOT_RUN)
    with signals_held():
        folder = JobFolder(StateDir.find().job(job["id"]))
        result = run_command(folder.read_launch())
        attached.record(folder, result)
        _say_what_it_exceeded(client, job, result)
        exit_like(replace(result, exit_code=1) if _has_timed_out(job, result) and result.exit_code == 0 else result)


def _has_timed_out(job: replies.Job, result: Result) -> bool:
    timeout_s = job.get("timeout_s")
    return bool(result.was_cancelled and timeout_s and time.time() >= (job["started_at"] or 0) + timeout_s)


def _say_what_it_exceeded(client: Client, job: replies.Job, result: Result) -> None:
    if _has_timed_out(job, result):
        say(f"job {job['id']} reached its timeout of {format_duration(job['timeout_s'] or 0)}")
    if sys.stderr.isatty():  # a script's exit does not wait for the daemon
        with suppress(HostdError):
            if (latest := client.job(job["id"])).get("overrun_bytes"):
                say(f"job {job['id']}: {latest['detail']}")


@click.command(context_settings=_OPTIONS_END_AT_THE_COMMAND)
@options.as_json
@_claim_options
def submit(as_json: bool, **given: Any) -> None:
    """Queue COMMAND for the daemon to run, and print the job's id.

    It runs in this folder with this environment, and its output goes to 'hostd logs'.
    """
    print_queued(_create(Client(), given, env=original_environment()), as_json)


def _create(client: Client, given: dict[str, Any], **extra: Any) -> replies.Job:
    place = {"stores": stores_in(os.environ), "cwd": current_folder(), "cards": _visible_cards(client)}
    given = given | {"after": job_ids.resolve(client, given["after"])}
    job = client._create_job(kind="command", **given, **extra, **place)
    if job["claim_basis"] != "given" and (sys.stderr.isatty() or not job["attached"]):
        size = format_size(job["memory_bytes"] + job["gpu_memory_bytes"])
        say(f"job {job['id']} claims {size}: {job['claim_basis']}")
    return job


def _visible_cards(client: Client) -> list[int]:
    """Keep to the cards that the caller has chosen, by number or by the start of a UUID."""
    chosen = [card.strip() for card in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    uuids = tuple(card for card in chosen if card.startswith("GPU-"))
    devices = client.status()["devices"] if uuids else []
    by_uuid = [device["index"] for device in devices if (device["uuid"] or "").startswith(uuids)]
    return [int(card) for card in chosen if card.isdecimal()] + by_uuid


COMMANDS = (run, submit)
