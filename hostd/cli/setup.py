"""`hostd setup`."""

import sys
from pathlib import Path

import click

from hostd._paths import default_config
from hostd.cli import options
from hostd.errors import HostdError


@click.command()
@click.option(
    "--user/--system", "for_user", default=True, help="A user unit, with lingering (default), or a system one."
)
@click.option("--lan/--no-lan", default=None, help="Listen on the LAN, for Home Assistant or a phone. Default: ask.")
@click.option("--gateway/--no-gateway", default=None, help="Serve every model at one address. Default: ask.")
@click.option(
    "--gateways/--no-gateways",
    default=None,
    help="Open a gateway for each server found. Default: ask, for those that the one address does not serve.",
)
@click.option("--lend/--no-lend", default=None, help="Let each server found lend its memory when idle. Default: ask.")
@click.option("--no-start", is_flag=True, help="Write the files, and leave systemd alone.")
@click.option("--dry-run", is_flag=True, help="Only show what would be done.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first, and turn on only what other options name.")
@options.config_path
def setup(
    for_user: bool, no_start: bool, dry_run: bool, yes: bool, config_path: Path | None, **answers: bool | None
) -> None:
    """Write a config for this box, and install hostd as a systemd service.

    It shows each step first. A config that exists is kept, but for what you choose to turn on.
    """
    from hostd.setup.draft import Draft
    from hostd.setup.offers import Offer, offers_taken
    from hostd.setup.steps import plan_setup

    draft = Draft.of((config_path or default_config()).absolute())
    may_ask = not yes and not dry_run and sys.stdin.isatty()  # a script's one piped answer is for "Go ahead?"

    def is_wanted(offer: Offer) -> bool:
        answer = answers[offer.flag]
        return may_ask and offer.is_worth_asking and click.confirm(offer.question) if answer is None else answer

    taken = offers_taken(draft.config, is_wanted, (lambda _: None) if answers["lend"] is False else print)
    settings = {keys: value for offer in taken for keys, value in offer.settings.items()}
    steps = plan_setup(draft, settings, for_user=for_user, starts=not no_start)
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
    for offer in taken:
        print(offer.afterword)


COMMANDS = (setup,)
