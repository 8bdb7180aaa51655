"""The commands, from click."""

import inspect
from collections.abc import Iterable, Iterator

import click

from hostd.cli.commands import TASKS, summary
from hostd.cli.main import cli
from scripts.reference.markdown import code, document, table


def page() -> str:
    top = click.Context(cli, info_name="hostd")
    index, sections = [], []
    for task, names in TASKS.items():
        commands = list(_commands_under(top, names))
        rows = [(_link(each.command_path), summary(each.command)) for each in commands]
        index += [f"**{task}**", table(("Command", "Does"), rows)]
        sections += [f"## {task}", *(block for each in commands for block in _section(each))]
    about = "Every command takes `--help`, and [Tab completes](../completion.md) commands, names and ids."
    return document("Command reference", [about, *index, *sections])


def _commands_under(parent: click.Context, names: Iterable[str] = ()) -> Iterator[click.Context]:
    if isinstance(group := parent.command, click.Group):
        for name in names or group.list_commands(parent):
            if (command := group.get_command(parent, name)) and not command.hidden:
                yield (context := click.Context(command, parent, name))
                yield from _commands_under(context)


def _link(command_path: str) -> str:
    return f"[{code(command_path)}](#{command_path.replace(' ', '-')})"


def _section(context: click.Context) -> Iterator[str]:
    command = context.command
    yield f"### {context.command_path}"
    yield code(" ".join([context.command_path, *command.collect_usage_pieces(context)]))
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        is_verbatim = paragraph.startswith(("\b", " "))  # \b is click's mark for lines that it must not rewrap
        yield "```\n" + paragraph.removeprefix("\b\n") + "\n```" if is_verbatim else paragraph
    records = filter(None, (each.get_help_record(context) for each in command.params if isinstance(each, click.Option)))
    yield table(("Option", "Meaning"), [(code(option), meaning) for option, meaning in records])
