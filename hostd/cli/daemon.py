"""`hostd serve` and `hostd reload`."""

import logging
import os
from pathlib import Path

import click

from hostd._paths import StateDir, default_config
from hostd.cli import options
from hostd.client import Client
from hostd.client.messages import say
from hostd.core.text import printable


class _Escaping(logging.Formatter):
    """Messages quote names and other programs' output, which must not steer a terminal or forge a line."""

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return printable(super().formatMessage(record))


@click.command()
@options.config_path
def serve(config_path: Path | None) -> None:
    """Run the daemon. It needs no config, and stopping it stops no job."""
    from hostd.config import Config
    from hostd.daemon.config_file import read_config
    from hostd.daemon.main import serve

    path = config_path or default_config()
    has_timestamps = "JOURNAL_STREAM" in os.environ
    handler = logging.StreamHandler()
    handler.setFormatter(_Escaping("%(message)s" if has_timestamps else "%(asctime)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    serve(lambda: read_config(path) if config_path or path.exists() else Config(), StateDir.find())


@click.command()
def reload() -> None:
    """Take up a changed config. Jobs carry on, and a config with a mistake changes nothing."""
    client = Client()
    client.reload()
    say("the new config is in force")
    for warning in client.status()["warnings"]:
        if warning["code"] == "old_command":
            say(printable(warning["message"]))


COMMANDS = (serve, reload)
