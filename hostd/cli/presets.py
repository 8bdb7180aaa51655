"""The commands about presets and schedules: `presets`, `preset` and `schedules`."""

import json
import time

import click

from hostd import replies
from hostd.cli import completion, options
from hostd.cli.output import print_json, print_queued
from hostd.client import Client
from hostd.core.text import printable


@click.command()
@options.as_json
def presets(as_json: bool) -> None:
    """List the config's presets, and their parameters."""
    listed = Client().presets()["presets"]
    if as_json:
        print_json({"presets": listed})
    elif not listed:
        print("No presets. Add one under 'presets' in the config, and run 'hostd reload'.")
    else:
        for each in listed:
            print(printable(": ".join(filter(None, [f"{each['name']} ({each['kind']})", each["description"]]))))
            for parameter in each["params"]:
                print(printable(f"    {_usage(parameter)}"))


@click.command()
@click.argument("name", shell_complete=completion.offering(completion.presets))
@click.argument("assignments", metavar="[PARAMETER=VALUE]...", nargs=-1)
@options.as_json
def preset(name: str, assignments: tuple[str, ...], as_json: bool) -> None:
    """Queue the preset NAME, and print the job's id."""
    print_queued(Client().run_preset(name, options.assignments(assignments, "PARAMETER")), as_json)


@click.command()
@options.as_json
def schedules(as_json: bool) -> None:
    """List the config's schedules, with each one's next and last run."""
    listed = Client().presets()["schedules"]
    if as_json:
        print_json({"schedules": listed})
    elif not listed:
        print("No schedules. Add one under 'schedules' in the config, and run 'hostd reload'.")
    else:
        from hostd.cli.drawing import print_table

        print_table(("NAME", "PRESET", "CRON", "NEXT", "LAST", "JOB", "NOTE"), list(map(_schedule_row, listed)))


def _usage(parameter: replies.Parameter) -> str:
    """Such as `steps=1..50  (default 20)  More is slower`."""
    bounds = ["" if bound is None else str(bound) for bound in (parameter["minimum"], parameter["maximum"])]
    values = "|".join(parameter["choices"] or []) or ("..".join(bounds) if any(bounds) else parameter["type"].upper())
    default = "required" if parameter["required"] else f"default {json.dumps(parameter['default'], ensure_ascii=False)}"
    return f"{parameter['name']}={values}  ({default})  {parameter['description'] or ''}".rstrip()


def _schedule_row(each: replies.Schedule) -> tuple[str, ...]:
    times = [
        time.strftime("%a %F %H:%M", time.localtime(at)) if at else ""
        for at in (each["next_run_at"], each["last_run_at"])
    ]
    return (each["name"], each["preset"], each["cron"], *times, each["last_job_id"] or "", each["detail"] or "")


COMMANDS = (presets, preset, schedules)
