"""Reading the config, with the checks that need the kinds of server and of job."""

from collections.abc import Iterator
from pathlib import Path

from hostd._validation import Problem
from hostd.config import Config, load_config
from hostd.jobs.kinds import job_kinds
from hostd.jobs.presets.checks import mistakes
from hostd.servers.entries import completed, mistakes_in_services


def read_config(path: Path) -> Config:
    config = load_config(path, _mistakes)
    return config.model_copy(update={"services": {name: completed(each) for name, each in config.services.items()}})


def _mistakes(config: Config) -> Iterator[Problem]:
    yield from mistakes_in_services(config)
    yield from mistakes(config, {name: kind.request_model for name, kind in job_kinds().items()})
