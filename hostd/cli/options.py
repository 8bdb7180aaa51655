"""Options that several commands share."""

from collections.abc import Callable, Sequence
from pathlib import Path

import click

from hostd.cli import completion
from hostd.core.units import parse_duration, parse_size, parse_tokens


def size(text: str) -> int:
    return parse_size(text)  # click shows a ValueError's message, and this function's name in --help


def duration(text: str) -> float:
    return parse_duration(text)


def tokens(text: str) -> int:
    return parse_tokens(text)


def assignments(given: Sequence[str], what: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in given:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise click.UsageError(f"{assignment!r} is not {what}=VALUE; put quotes around a value with spaces")
        if name in values:
            raise click.UsageError(f"{name!r} is given twice; keep one")
        values[name] = value
    return values


def timing(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that the day's plan goes by."""
    deadline = click.option("--deadline", metavar="TIME", help="Finish by then if it can be done: 07:00, or 3h.")
    estimate = click.option("--estimate", type=duration, help="How long it takes. Default: as long as like jobs did.")
    after = click.option(
        "--after",
        metavar="ID|NAME",
        multiple=True,
        shell_complete=completion.offering(completion.jobs("running", "queued")),
        callback=lambda _context, _option, given: [each.strip() for listed in given for each in listed.split(",")],
        help="Start once this job has succeeded, and not at all if it fails. It may be repeated.",
    )
    return deadline(after(estimate(command)))


def limits(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that say when a job may start, and when it may be stopped."""
    at = click.option("--at", metavar="TIME", help="Do not start before then: 01:00, or 3h.")
    timeout = click.option("--timeout", type=duration, help="Stop it, as a failure, once it has run this long.")
    preemptible = click.option(
        "--preemptible",
        is_flag=True,
        callback=lambda _context, _option, given: given or None,  # an older daemon would refuse the key
        help="When its memory is wanted, send it SIGTERM and queue it again. A command then has HOSTD_RESUMING=1.",
    )
    grace = click.option(
        "--grace",
        type=duration,
        help="The time from SIGTERM to SIGKILL. Default: 30s with --preemptible, or else the config's stop_timeout.",
    )
    return at(timeout(preemptible(grace(command))))


as_json = click.option("--json", "as_json", is_flag=True, help="Print the API's reply.")
priority = click.option("--priority", type=click.IntRange(1, 10), help="Higher goes first. Default: 5.")
name = click.option("--name", help="What to call the job.")
detach = click.option("-d", "--detach", is_flag=True, help="Print the job's id, and do not wait for it.")
readahead = click.option(
    "--readahead",
    metavar="auto|off|SIZE",
    help="How far to read ahead. Default: auto, by the storage or by 'hostd tune'.",
)
shards = click.option(
    "--shards",
    metavar="LIST",
    callback=lambda _context, _option, text: text.split(",") if text else [],
    help="Only these of the model's files: numbers from 1 or name patterns, such as 1,2 or 'vae/*'.",
)
context = click.option(
    "--context", type=tokens, metavar="TOKENS", help="The KV cache's size, for all requests together, such as 32k."
)
config_path = click.option(
    "--config",
    "config_path",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Default: ~/.config/hostd/config.yaml.",
)
