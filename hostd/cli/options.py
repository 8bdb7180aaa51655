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
config_path = click.option(
    "--config",
    "config_path",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Default: ~/.config/hostd/config.yaml.",
)
