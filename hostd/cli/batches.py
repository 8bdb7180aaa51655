"""`hostd batch` and `hostd retry`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hostd.cli import completion, job_ids, options
from hostd.cli.output import print_json, print_queued
from hostd.client import Client
from hostd.client.messages import say
from hostd.runner.wrapper import original_environment

if TYPE_CHECKING:
    from hostd._validation import Problem
    from hostd.jobs.batch import Batch


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options.as_json
def batch(file: Path, as_json: bool) -> None:
    """Queue the jobs in a YAML or JSON FILE. Print each job's id.

    The file lists units, and may have an assembly that follows them. The last id is then the assembly's.
    They run in the file's folder, with this environment.
    """
    from hostd._yaml_file import read_model
    from hostd.jobs.batch import Batch

    read = read_model(file, Batch, _mistakes)
    units = [unit.model_dump(exclude_unset=True) for unit in read.units]
    assembly = read.assembly.model_dump(exclude_unset=True) if read.assembly else None
    queued = Client().batch(units, assembly, cwd=read.cwd or file.absolute().parent, env=original_environment())
    if as_json:
        print_json(queued)
        return
    print(*(job["id"] for job in [*queued["units"], queued["assembly"]] if job), sep="\n")
    if queued["assembly"]:
        say(f"'hostd wait {queued['assembly']['id']}' waits for all of it")


def _mistakes(read: "Batch") -> Iterator["Problem"]:
    if read.env or any(getattr(step, "env", None) for step in (*read.units, read.assembly)):
        yield (), "has env, which a retry would not have; begin the command with [env, NAME=value, ...] instead"


@click.command()
@job_ids.argument(completion.jobs("finished", where=lambda job: job["outcome"] != "succeeded"))
@click.option("--memory", type=options.size, help="Claim this much this time.")
@options.as_json
def retry(words: Sequence[str], memory: int | None, as_json: bool) -> None:
    """Queue again jobs that did not succeed. Those that were skipped because of them come back too.

    A job's environment is not kept once it ends, so a command gets this one.
    """
    client = Client()
    found = [client.job(job_id) for job_id in job_ids.resolve_to_retry(client, words)]  # a mistyped id retries nothing
    for job in sorted(found, key=lambda job: int(job["id"])):
        if job["outcome"] == "skipped" and (now := client.job(job["id"]))["outcome"] != "skipped":
            print_queued(now, as_json)  # it came back with the job before it
        else:
            print_queued(client.retry(job["id"], memory=memory, env=original_environment()), as_json)


COMMANDS = (batch, retry)
