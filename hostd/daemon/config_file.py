"""Reading the config, with the checks that need the kinds of server and of job."""

from collections.abc import Iterator
from pathlib import Path

from hostd._validation import Problem
from hostd.config import Config, load_config
from hostd.jobs.kinds import job_kinds
from hostd.jobs.presets.checks import mistakes
from hostd.servers.adapters import adapters


def read_config(path: Path) -> Config:
    return load_config(path, _mistakes)


def _mistakes(config: Config) -> Iterator[Problem]:
    for name, service in config.services.items():
        if service.kind not in adapters():
            yield ("services", name, "kind"), f"should be one of {', '.join(adapters())}"
    yield from mistakes(config, {name: kind.request_model for name, kind in job_kinds().items()})
