"""`hostd setup`."""

from pathlib import Path

import click

from hostd._paths import default_config
from hostd.cli import options
from hostd.errors import HostdError


@click.command()
@click.option(
    "--user/--system", "for_user", default=True, help="A user unit, with lingering (default), or a system one."
)
@click.option("--no-start", is_flag=True, help="Write the files, and leave systemd alone.")
@click.option("--dry-run", is_flag=True, help="Only show what would be done.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@options.config_path
def setup(for_user: bool, no_start: bool, dry_run: bool, yes: bool, config_path: Path | None) -> None:
    """Write a config for this box, and install hostd as a systemd service.

    It shows each step first. A config that exists is kept.
    """
    from hostd.setup.steps import plan_setup

    steps = plan_setup((config_path or default_config()).absolute(), for_user=for_user, starts=not no_start)
    print("hostd setup will:\n")
    for step in steps:
        print(step.describe())
    if dry_run:
        return
    if not yes and not click.confirm("\nGo ahead?"):
        raise HostdError("nothing was changed")
    for step in steps:
        step.carry_out()
    print("\nDone." if no_start else "\nDone. Try 'hostd status'.")


COMMANDS = (setup,)
