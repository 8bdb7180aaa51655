"""`hostd image`."""

from pathlib import Path
from typing import Any

import click

from hostd._paths import current_folder
from hostd.cli import completion, job_ids, options
from hostd.cli.following import end_as, follow
from hostd.cli.output import print_json, print_queued
from hostd.client import Client
from hostd.core.text import printable
from hostd.servers.comfyui.workflow import read_workflow


@click.command()
@click.argument("workflow", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--set",
    "changes",
    metavar="NODE.INPUT=VALUE",
    multiple=True,
    callback=lambda _context, _option, given: options.assignments(given, "NODE.INPUT"),
    help="Change an input, such as '6.text=a red fox'. NODE is an id or a title.",
)
@click.option(
    "-o",
    "--output",
    metavar="FOLDER",
    default=".",
    shell_complete=completion.files,
    help="Put the results here. No file is ever replaced.",
)
@click.option(
    "--service",
    metavar="NAME",
    shell_complete=completion.offering(completion.services),
    help="Which ComfyUI, if the config names several.",
)
@click.option("--memory", type=options.size, help="Default: from its models' sizes, and then from its earlier peak.")
@options.detach
@options.priority
@options.timing
@options.limits
@options.name
@options.as_json
def image(workflow: Path, changes: dict[str, str], detach: bool, as_json: bool, **terms: Any) -> None:
    """Run a ComfyUI WORKFLOW, exported in API format, once it fits. Print the paths of its results.

    Ctrl-C cancels this prompt, and no other.
    """
    client = Client()
    terms["name"] = terms["name"] or printable(workflow.stem)[:100].strip() or None
    terms["after"] = job_ids.resolve(client, terms["after"])
    job = client.image(read_workflow(workflow), changes, cwd=current_folder(), **terms)
    if detach:
        print_queued(job, as_json)
        return
    job = follow(client, job["id"])
    if as_json:
        print_json(job)
    else:
        print(*job["outputs"], sep="\n", end="\n" if job["outputs"] else "")
    end_as(job)


COMMANDS = (image,)
