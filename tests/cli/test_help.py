"""`--help`, and what a mistyped command is told."""

import re
import subprocess
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import get_args

import click
import pytest
from click.testing import CliRunner

import hostd.cli
from hostd.cli.commands import TASKS, summary
from hostd.cli.main import cli
from hostd.replies import ServiceAction

MODULES = [import_module(f"hostd.cli.{each.name}") for each in iter_modules(hostd.cli.__path__)]
COMMANDS = [command for module in MODULES for command in getattr(module, "COMMANDS", ())]


def help_of(*words):
    ran = CliRunner().invoke(cli, [*words, "--help"], prog_name="hostd", terminal_width=78)  # click's for 80 columns
    assert ran.exit_code == 0, ran.output
    assert max(map(len, ran.output.splitlines())) <= 80
    return ran.output


def test_every_command_is_under_one_heading_with_its_whole_summary_on_one_line():
    sections = dict(re.findall(r"^(\w.*):\n((?:  .*\n)+)", help_of(), re.MULTILINE))
    rows = [line.split(None, 1) for task in TASKS for line in sections[task].splitlines()]
    assert sorted(rows) == sorted([command.name, summary(command)] for command in COMMANDS)
    assert all(re.search(r"[^.]\.$", text) for _, text in rows)


@pytest.mark.parametrize("group", [each for each in COMMANDS if isinstance(each, click.Group)], ids=str)
def test_a_groups_commands_have_whole_summaries(group):
    shown = help_of(group.name)
    assert [name for name, command in group.commands.items() if summary(command) not in shown] == []


def test_each_action_on_a_service_is_described():
    described = re.findall(r"^  (\w+)  +[A-Z].*\.$", help_of("service"), re.MULTILINE)
    assert sorted(described) == sorted([*get_args(ServiceAction), "logs"])


@pytest.mark.parametrize(
    ("typed", "ending"),
    [
        ("stauts", "Did you mean 'hostd status'?"),
        ("LOG", "Did you mean 'hostd logs'?"),
        ("ps", "Did you mean 'hostd jobs'?"),
        ("stop", "Did you mean 'hostd service stop NAME' or 'hostd cancel ID'?"),
        ("xyzzy", "No such command 'xyzzy'."),
    ],
)
def test_a_mistyped_command_is_told_the_likely_one(typed, ending):
    ran = CliRunner().invoke(cli, [typed, "chat"])
    assert (ran.exit_code, ran.output.strip()[-len(ending) :]) == (2, ending)


def test_a_command_imports_no_other_commands_module():
    code = "import sys; from hostd.cli.main import cli; cli.get_command(None, 'run'); print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert imported & {f"hostd.cli.{module}" for each in TASKS.values() for module in each.values()} == {
        "hostd.cli.work"
    }
    assert not imported & {"aiohttp", "pydantic", "rich", "yaml", "psutil"}


def test_a_jobs_wrapper_starts_without_asyncio():
    code = "import sys, hostd.cli.work, hostd.client.attached, hostd.runner.wrapper; print(*sys.modules)"
    assert "asyncio" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
