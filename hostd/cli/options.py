"""Options that several commands share."""

from pathlib import Path

import click

from hostd.core.units import parse_duration, parse_size


def size(text: str) -> int:
    return parse_size(text)  # click shows a ValueError's message, and this function's name in --help


def duration(text: str) -> float:
    return parse_duration(text)


as_json = click.option("--json", "as_json", is_flag=True, help="Print the API's reply.")
job_id = click.argument("job_id", metavar="ID")
priority = click.option("--priority", type=click.IntRange(1, 10), help="Higher goes first. Default: 5.")
name = click.option("--name", help="What to call the job.")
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
    "--context", type=click.IntRange(min=1), metavar="TOKENS", help="The KV cache's size, for all requests together."
)
config_path = click.option(
    "--config",
    "config_path",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Default: ~/.config/hostd/config.yaml.",
)
