"""`hostd fit`: whether models fit, and what to paste to serve them."""

import shlex
from collections.abc import Sequence
from typing import Any

import click

from hostd import replies
from hostd.cli import completion, options
from hostd.cli.output import print_facts, print_json
from hostd.client import Client
from hostd.core.text import printable
from hostd.core.units import format_size

_MOST_GROUPS = 12


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True, shell_complete=completion.files)
@options.context
@click.option("--parallel", type=click.IntRange(min=1), metavar="COUNT", help="How many requests it serves at once.")
@click.option("--kv-type", metavar="TYPE", help="The KV cache's type: fp8 for vLLM, or such as q8_0 for a GGUF.")
@options.shards
@options.as_json
def fit(models: Sequence[str], shards: list[str], as_json: bool, **wish: Any) -> None:
    """Say whether MODEL fits now, later or never, and how to serve it.

    MODEL is a file, a folder, an Ollama name, or a Hugging Face id, which need not be downloaded. Of several, it also
    says which can be loaded together. The context is 8192 tokens by default, or the model's limit if that is less.
    """
    if len(models) == 1:
        answer = Client().fit(models[0], shards=shards, **wish)
        print_json(answer) if as_json else _print_one(models[0], answer)
    elif shards:
        raise click.UsageError("--shards is about one model; give only that one")
    else:
        answers = Client().fit_together(models, **wish)
        print_json(answers) if as_json else _print_several(models, answers)


def _print_one(name: str, answer: replies.Fit) -> None:
    model = answer["model"]
    assert model
    print(printable(f"{name} {answer['message']}"), end="\n\n")
    print_facts(_estimate_facts(model))
    if quantisations := model.get("quantisations"):  # an older daemon says nothing of these, or of a launch
        rows = [
            (
                each["tag"],
                *map(format_size, (each["weights_bytes"], each["total_bytes"])),
                each["verdict"],
                str(each["largest_context"] or "-"),
            )
            for each in quantisations
        ]
        _print_table(("QUANTISATION", "WEIGHTS", "IN ALL", "FITS", "MOST CONTEXT"), rows)
    if launch := model.get("launch"):
        variables = [f"{name}={shlex.quote(value)}" for name, value in launch["env"].items()]
        print("\nStart it with:\n\n" + printable(" ".join([*variables, shlex.join(launch["command"])])))
        _print_services("Or add it to config.yaml:", [launch])


def _print_several(names: Sequence[str], answers: replies.Fits) -> None:
    models = [each["model"] for each in answers["fits"] if each["model"]]
    columns = zip(names, models, answers["sizes_bytes"], answers["shares"], answers["fits"], strict=True)
    rows = [
        (name, str(model["context"] or "-"), format_size(size_bytes), f"{share:.2f}", alone["verdict"])
        for name, model, size_bytes, share, alone in columns
    ]
    print(_summary(answers))
    _print_table(("NAME", "CONTEXT", "SIZE", "SHARE", "FITS ALONE"), rows)
    print()
    groups = [each for each in answers["together"] if 1 < len(each) < len(names)]
    for group in groups[:_MOST_GROUPS]:
        size_bytes = sum(answers["sizes_bytes"][each] for each in group)
        print_facts([("together", f"{' + '.join(names[each] for each in group)} ({format_size(size_bytes)})")])
    if len(groups) > _MOST_GROUPS:
        print_facts([("together", f"and {len(groups) - _MOST_GROUPS} more groups; see --json")])
    room, peak_bytes = format_size(answers["room_bytes"]), answers["start_peak_bytes"]
    peak = f", of which a first start of vLLM needs {format_size(peak_bytes)} beyond its share" if peak_bytes else ""
    print_facts([("room", room + peak)])
    print_facts(
        ("note", f"{name}: {note}") for name, model in zip(names, models, strict=True) for note in model["notes"]
    )
    if launches := [model["launch"] for model in models if model["launch"]]:
        _print_services("Add them to config.yaml. Those that do not fit together take turns:", launches)


def _summary(answers: replies.Fits) -> str:
    count, most = len(answers["fits"]), max(map(len, answers["together"]), default=0)
    if most == count:
        return f"{'Both' if count == 2 else f'All {count}'} can be loaded together."
    return f"At most {most} of these can be loaded together." if most > 1 else "No two of these can be loaded together."


def _estimate_facts(model: replies.ModelFit) -> list[tuple[str, str]]:
    count, absent = len(model["files"]), "" if model.get("is_downloaded", True) else "not downloaded"
    kind = ", ".join(filter(None, [model["format"], model["architecture"], f"{count} file{'s' * (count > 1)}", absent]))
    contexts = f"up to {model['largest_context_now']} tokens now, and {model['largest_context']} with the box to itself"
    tokens = f" for {model['context']} tokens" if model["context"] else ""
    return [
        ("weights", f"{format_size(model['weights_bytes'])} ({kind})"),
        ("KV cache", format_size(model["kv_cache_bytes"]) + tokens),
        ("overhead", format_size(model["overhead_bytes"])),
        ("context", "" if model["largest_context"] is None else contexts),
        *(("note", note) for note in model["notes"]),
    ]


def _print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from hostd.cli.drawing import print_table

    print()
    print_table(headings, rows)


def _print_services(heading: str, launches: Sequence[replies.ModelLaunch]) -> None:
    import yaml

    services: dict[str, Any] = {}
    for number, launch in enumerate(launches, start=1):
        if launch["service"] not in services.values():  # one Ollama serves all of its models
            name = launch["service_name"]
            services[f"{name}-{number}" if name in services else name] = launch["service"]
    text = yaml.safe_dump({"services": services}, default_flow_style=None, sort_keys=False, width=2**16)
    print(f"\n{heading}\n\n{text}", end="")
