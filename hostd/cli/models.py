"""The commands about models: `load` is here, and `fit` and `tune` have their own files."""

from typing import Any

import click

from hostd.cli import completion, options
from hostd.cli.fit import fit
from hostd.cli.following import end_as, follow
from hostd.cli.output import load_facts, print_facts, print_json
from hostd.cli.tune import tune
from hostd.client import Client


@click.command()
@click.argument("model", shell_complete=completion.files)
@options.readahead
@options.shards
@options.priority
@options.limits
@options.name
@options.detach
@options.as_json
def load(model: str, detach: bool, as_json: bool, **given: Any) -> None:
    """Read MODEL into the page cache, so that its next load is warm.

    It waits until the weights fit. Ctrl-C cancels it.
    """
    client = Client()
    job = client.load(model, **given)
    if not detach:
        job = follow(client, job["id"])
    if as_json:
        print_json(job)
    elif detach:
        print(job["id"])
    elif job["outcome"] == "succeeded" and job["load"]:
        print_facts(load_facts(job["load"]))
    end_as(job)


COMMANDS = (fit, load, tune)
