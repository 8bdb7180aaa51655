"""Options that several commands share."""

import click

from hostd.core.units import parse_size


def size(text: str) -> int:
    return parse_size(text)  # click shows a ValueError's message, and this function's name in --help


as_json = click.option("--json", "as_json", is_flag=True, help="Print the API's reply.")
job_id = click.argument("job_id", metavar="ID")
priority = click.option("--priority", type=click.IntRange(1, 10), help="Higher goes first. Default: 5.")
name = click.option("--name", help="What to call the job.")
