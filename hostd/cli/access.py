"""The commands that let others in: `token`."""

import click

from hostd._paths import StateDir
from hostd.errors import HostdError


@click.command()
def token() -> None:
    """Print the token for the TCP API."""
    path = StateDir.find().token
    try:
        print(path.read_text().strip())
    except OSError as error:
        raise HostdError(f"cannot read {path}: {error.strerror}; 'hostd serve' creates it when it first runs") from None


COMMANDS = (token,)
