"""The commands about models: `fit` and `load`."""

from typing import Any

import click

from hostd import replies
from hostd.cli import options
from hostd.cli.following import end_as, follow
from hostd.cli.output import load_facts, print_facts, print_json
from hostd.cli.tune import tune
from hostd.client import Client
from hostd.core.text import printable
from hostd.core.units import format_size


@click.command()
@click.argument("model")
@options.context
@options.shards
@options.as_json
def fit(model: str, context: int | None, shards: list[str], as_json: bool) -> None:
    """Say whether MODEL fits now, after which work ends, or never.

    MODEL is a file, a folder, a Hugging Face id in the local cache, or an Ollama name. The context is 8192 tokens
    by default, or the model's limit if that is less.
    """
    answer = Client().fit(model, context=context, shards=shards)
    if as_json:
        print_json(answer)
        return
    assert answer["model"]
    print(printable(f"{model} {answer['message']}"), end="\n\n")
    print_facts(_estimate_facts(answer["model"]))


@click.command()
@click.argument("model")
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


def _estimate_facts(model: replies.ModelFit) -> list[tuple[str, str]]:
    count, share = len(model["files"]), model["gpu_memory_utilization"]
    kind = ", ".join(filter(None, [model["format"], model["architecture"], f"{count} file{'s' * (count > 1)}"]))
    contexts = f"up to {model['largest_context_now']} tokens now, and {model['largest_context']} with the box to itself"
    tokens = f" for {model['context']} tokens" if model["context"] else ""
    return [
        ("weights", f"{format_size(model['weights_bytes'])} ({kind})"),
        ("KV cache", format_size(model["kv_cache_bytes"]) + tokens),
        ("overhead", format_size(model["overhead_bytes"])),
        ("context", "" if model["largest_context"] is None else contexts),
        ("vLLM", f"--gpu-memory-utilization {share:.2f}" if share and model["format"] != "gguf" else ""),
        *(("note", note) for note in model["notes"]),
    ]


COMMANDS = (fit, load, tune)
