"""The commands about the daemon itself: `serve` and `setup`."""

import logging
import os
from pathlib import Path

import click

from hostd._paths import StateDir, default_config
from hostd.errors import HostdError

_config = click.option(
    "--config",
    "config_path",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Default: ~/.config/hostd/config.yaml.",
)


@click.command()
@_config
def serve(config_path: Path | None) -> None:
    """Run the daemon. It needs no config, and stopping it stops no job."""
    from hostd.api.server import serve
    from hostd.config import Config, load_config

    path = config_path or default_config()
    config = load_config(path) if config_path or path.exists() else Config()
    has_timestamps = "JOURNAL_STREAM" in os.environ
    logging.basicConfig(level=logging.INFO, format="%(message)s" if has_timestamps else "%(asctime)s %(message)s")
    serve(config, StateDir.find())


@click.command()
@click.option(
    "--user/--system", "for_user", default=True, help="A user unit, with lingering (default), or a system one."
)
@click.option("--no-start", is_flag=True, help="Write the files, and leave systemd alone.")
@click.option("--dry-run", is_flag=True, help="Only show what would be done.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@_config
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


COMMANDS = (serve, setup)
