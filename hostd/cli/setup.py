"""`hostd setup` and `hostd uninstall`."""

import sys
from pathlib import Path

import click

from hostd._paths import default_config
from hostd.cli import options
from hostd.client.messages import say
from hostd.core.text import printable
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
    """Write a config, and install hostd as a systemd service.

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


@click.command()
@click.option("--keep-running", is_flag=True, help="Leave the jobs and servers that hostd started as they are.")
@click.option("--dry-run", is_flag=True, help="Only show what would be done.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@options.config_path
def uninstall(keep_running: bool, dry_run: bool, yes: bool, config_path: Path | None) -> None:
    """Stop hostd and what it started, and undo 'hostd setup'.

    It shows each step first. It deletes neither the config, the history nor the program, and ends by listing
    what is left, with the command for each.
    """
    from hostd.setup.removal.installation import Installation
    from hostd.setup.removal.leftovers import leftovers
    from hostd.setup.removal.steps import plan_removal

    installation = Installation.find(config_path)
    removal = plan_removal(installation, stops_work=not keep_running)
    if not removal.has_asked_the_daemon and any(
        each.is_managed or each.lend for each in installation.config.services.values()
    ):
        say("no daemon answers, so no container or unit is stopped, and no server that hostd released is woken")
    print("hostd uninstall will:\n" if removal.steps else "There is nothing to stop, and no unit to remove.")
    for step in removal.steps:
        print(printable(step.describe()))
    if dry_run:
        return
    if removal.steps and not yes and not click.confirm("\nGo ahead?"):
        raise HostdError("nothing was changed")
    is_whole = removal.carry_out(warn=lambda problem: say(printable(f"warning: {problem}")))
    print(f"\n{'Done. ' * is_whole}These are left. Each has the command that removes it.\n")
    for each in leftovers(installation):
        print(printable(each.what), printable(each.command), sep="\n    ")
    raise SystemExit(0 if is_whole else 1)


COMMANDS = (setup, uninstall)
