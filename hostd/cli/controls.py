"""The owner's overrides: `hold`, `release`, `pause` and `resume`, and the guard's record."""

import click

from hostd.cli import completion, options
from hostd.cli.output import clock, print_json
from hostd.client import Client
from hostd.client.messages import say
from hostd.core.text import printable
from hostd.core.units import format_duration, format_size
from hostd.errors import ConflictError


@click.command()
@click.argument("memory_bytes", metavar="SIZE", type=options.size)
@click.option("--for", "duration_s", type=options.duration, default="1h", show_default=True, help="How long.")
@click.option("--wait", "wait_s", type=options.duration, default="0", help="Wait this long for it, if it is not free.")
@click.option("--name", help="What to call it in 'hostd status'.")
@options.as_json
def hold(memory_bytes: int, duration_s: float, wait_s: float, name: str | None, as_json: bool) -> None:
    """Keep SIZE of memory for work that you start by hand. Print the lease's id."""
    lease = Client().hold(memory_bytes, duration_s, name=name, wait=wait_s)
    if as_json:
        print_json(lease)
        return
    print(lease["id"])
    say(f"holding {format_size(memory_bytes)} for {format_duration(duration_s)}; 'hostd release {lease['id']}' ends it")


@click.command()
@click.argument("lease", shell_complete=completion.offering(completion.leases))
def release(lease: str) -> None:
    """End a hold, or any other lease that is not a job's. LEASE is its id or its name."""
    client = Client()
    leases = client.status()["leases"]
    is_id = any(each["id"] == lease for each in leases)
    named = [] if is_id else [each["id"] for each in leases if each["name"] == lease and not each["job_id"]]
    if named[1:]:
        raise ConflictError(f"{len(named)} leases are named {lease!r}; give the id of one: {' '.join(named)}")
    client.release(named[0] if named else lease)


@click.command()
def pause() -> None:
    """Admit no new job or lease. Running work goes on."""
    Client().pause()
    say("paused; 'hostd resume' admits work again")


@click.command()
def resume() -> None:
    """Admit work again after 'hostd pause'."""
    Client().resume()


@click.command()
@options.as_json
def guard(as_json: bool) -> None:
    """Show what the guard did to keep memory from running out, and why."""
    record = Client().guard()
    if as_json:
        print_json(record)
        return
    mode = record["mode"].replace("dry_run", "in a dry run")
    print(f"The guard is {mode}." + ("" if record["actions"] else " It has not had to act."))
    for action in record["actions"]:
        print(clock(action["at"]), printable(action["message"]))


COMMANDS = (hold, release, pause, resume, guard)
