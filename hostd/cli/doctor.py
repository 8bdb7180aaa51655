"""`hostd doctor`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hostd._paths import StateDir
from hostd.cli import options
from hostd.cli.output import print_json
from hostd.client.messages import say
from hostd.core.text import printable

if TYPE_CHECKING:
    from hostd.doctor.finding import Findings

_REPORT_LIMIT_S = 50.0
_COLOURS = {"ok": "green", "info": None, "warning": "yellow", "problem": "red"}
_VERDICT_WIDTH, _NAME_WIDTH = 9, 20


@click.command()
@click.option(
    "--report", is_flag=True, help="Also test what hostd assumes of a GB10, and write a file for a bug report."
)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@options.config_path
def doctor(report: bool, as_json: bool, config_path: Path | None) -> None:
    """Check this box, and say how to fix what is wrong.

    It works with the daemon up or down. It exits with 1 if it finds a problem, and with 0 for warnings alone.
    """
    deadline = time.monotonic() + _REPORT_LIMIT_S
    from hostd.doctor.checkup import run_checks, run_experiments
    from hostd.doctor.evidence import gather
    from hostd.doctor.report import as_records, write_report

    evidence = gather(config_path, StateDir.find())
    checks = run_checks(evidence)
    if not as_json:
        _print(checks)
    experiments, path = [], None
    if report:
        say("testing what hostd assumes of a GB10, which takes under a minute")
        experiments = run_experiments(evidence, deadline)
        if not as_json:
            _print(experiments)
        path = str(write_report(evidence, checks, experiments))
        say(f"wrote {path}, for a bug report")
    if as_json:
        print_json({"checks": as_records(checks), "experiments": as_records(experiments), "report": path})
    raise SystemExit(int(any(finding.verdict == "problem" for _, finding in checks)))


def _print(findings: "Findings") -> None:
    for name, finding in findings:
        verdict = click.style(f"{finding.verdict:{_VERDICT_WIDTH}}", fg=_COLOURS[finding.verdict])
        click.echo(f"{verdict}{name:{_NAME_WIDTH}}{printable(finding.message)}")
        for line in [*(finding.quote or "").splitlines(), *([f"fix: {finding.remedy}"] if finding.remedy else [])]:
            click.echo(" " * (_VERDICT_WIDTH + _NAME_WIDTH) + printable(line))


COMMANDS = (doctor,)
