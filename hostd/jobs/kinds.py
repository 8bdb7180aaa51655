"""The kinds of job that hostd knows: each module here, or `job.py` in a server's folder, that has a `KIND`."""

from functools import cache
from typing import Any

from hostd._kinds import declared
from hostd.jobs.kind import JobKind


@cache
def job_kinds() -> dict[str, JobKind[Any]]:
    return declared("KIND", "jobs/[a-z]*.py", "servers/*/job.py")
