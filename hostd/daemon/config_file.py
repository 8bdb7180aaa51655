"""Reading the config, with the checks that need the kinds of server and of job."""

from collections.abc import Iterator
from pathlib import Path

from hostd._validation import Problem
from hostd.config import Config, load_config
from hostd.jobs.kinds import job_kinds
from hostd.jobs.presets.checks import mistakes
from hostd.servers.entries import mistakes_in_services, with_completed_services


def read_config(path: Path) -> Config:
    completed: list[Config] = []  # only once, since that may ask Docker

    def mistakes_once_completed(config: Config) -> Iterator[Problem]:
        completed.append(with_completed_services(config))
        return _mistakes(completed[0])

    config = load_config(path, mistakes_once_completed)
    return completed[0] if completed else config


def _mistakes(config: Config) -> Iterator[Problem]:
    yield from mistakes_in_services(config)
    yield from mistakes(config, {name: kind.request_model for name, kind in job_kinds().items()})
