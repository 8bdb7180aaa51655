from dataclasses import replace

import pytest

from hostd.core.claims import Claim, Rank
from hostd.core.jobs import Job, State, Work
from hostd.core.leases import ProcessId
from hostd.daemon.jobs.containers import ContainerEnd
from hostd.daemon.jobs.endings import ending_of
from hostd.machine import procfs
from hostd.runner.folder import Result


@pytest.mark.parametrize(("exit_code", "outcome"), [(0, "lost"), (125, "lost"), (143, "lost"), (1, "failed")])
def test_a_container_that_docker_ended_at_a_shutdown_has_not_failed(exit_code, outcome):
    work, wrapper = Work(["docker", "run", "image"], Claim(), "", "/"), ProcessId("an earlier boot", 9, 1)
    job = Job("1", "command", "x", Rank(5, 0), work, wrapper=wrapper, state=State.RUNNING)
    assert ending_of(job, Result(exit_code), ContainerEnd(None)).outcome == outcome
    in_this_boot = replace(job, wrapper=replace(wrapper, boot_id=procfs.boot_id()))
    assert ending_of(in_this_boot, Result(exit_code), ContainerEnd(1)).outcome == "failed"
