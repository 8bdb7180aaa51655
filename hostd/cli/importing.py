"""`hostd import`."""

import os
from pathlib import Path

import click

from hostd.client.messages import say
from hostd.core.text import printable
from hostd.errors import InvalidRequestError


@click.group("import")
def import_config() -> None:
    """Turn another program's config into hostd's."""


@import_config.command("llama-swap")
@click.argument("file", type=click.Path(path_type=Path))
def llama_swap(file: Path) -> None:
    """Print a config with the models of llama-swap's config FILE.

    It changes no file. What it left out, and why, goes to standard error.
    """
    from hostd.setup.llama_swap.conversion import convert

    conversion = convert(file, os.environ)
    print(conversion.text, end="", flush=True)
    for note in conversion.notes:
        say(printable(note))
    if not conversion.text:
        raise InvalidRequestError(f"{file}: has no model that hostd could run; mend those above, and import again")


COMMANDS = (import_config,)
