"""`hostd plan` and `hostd simulate`."""

from dataclasses import asdict
from pathlib import Path

import click

from hostd.cli import options
from hostd.cli.output import print_json
from hostd.client import Client


@click.command()
@options.as_json
def plan(as_json: bool) -> None:
    """Draw the next 24 hours: what runs, what waits, and until when.

    It shows jobs, leases, services that are coming up, and the times when a service's memory is lent.
    """
    client = Client()
    reply = client.plan()
    if as_json:
        print_json(reply)
    else:
        from hostd.cli.timeline import print_plan

        print_plan(reply, is_paused=client.status()["paused"])


@click.command()
@click.argument("path", metavar="[SCENARIO]", type=click.Path(path_type=Path), required=False)
@click.option("--history", is_flag=True, help="Replay this box's last day of jobs, to see what lending would gain.")
@click.option("--json", "as_json", is_flag=True, help="Print the planner's schedule.")
def simulate(path: Path | None, history: bool, as_json: bool) -> None:
    """Compare the planner with first come, first served, over a day."""
    if history == (path is not None):
        raise click.UsageError("give either a SCENARIO file or --history")

    from hostd._yaml_file import read_model
    from hostd.simulator import simulation
    from hostd.simulator.scenario import Scenario

    scenario = (
        read_model(path, Scenario) if path else Scenario.model_validate(Client()._transport.call("GET", "/v1/scenario"))
    )
    schedule = simulation.simulate(scenario)
    if as_json:
        print_json(asdict(schedule))
    else:
        from hostd.cli.comparison import print_comparison

        print_comparison(scenario, schedule)


COMMANDS = (plan, simulate)
