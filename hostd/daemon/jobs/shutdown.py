"""Giving running jobs their SIGTERM, and time to checkpoint, before a shutdown kills them.

This runs after the daemon's tasks have ended, so nothing starts meanwhile. It records nothing: the next daemon reads
each wrapper's result.
"""

import asyncio
import logging
import signal
from contextlib import suppress

from hostd.core.leases import Container, ProcessId
from hostd.daemon.jobs.containers import own_containers
from hostd.jobs.kind import grace_s_of
from hostd.machine import pidfd, procfs
from hostd.machine.commands import CommandError
from hostd.machine.containers import control
from hostd.runner.signals import CANCEL
from hostd.store.database import Store

_log = logging.getLogger(__name__)

_KILL_PATIENCE_S = 10.0  # a process that waits on a dead mount may never end


async def stop_jobs(store: Store, stop_timeout_s: float) -> None:
    """Return once every submitted job has ended. `hostd run` is its caller's, and gets the signals of that session."""
    leases = {lease.id: lease for lease in store.leases() if lease.boot_id == procfs.boot_id()}
    running = [job for job in store.unfinished_jobs() if job.lease_id in leases and not job.is_attached]
    if not running:
        return
    longest_s = max(grace_s_of(job, stop_timeout_s) for job in running)
    _log.info("shutting down: job %s may take %g s to stop", ", ".join(job.id for job in running), longest_s)
    containers = [(each, job) for job in running for each in own_containers(leases[job.lease_id or ""])]
    with suppress(TimeoutError):
        async with asyncio.timeout(longest_s + _KILL_PATIENCE_S):
            await asyncio.gather(
                *(_stop_wrapper(job.wrapper) for job in running if job.wrapper),
                *(_stop_container(container, grace_s_of(job, stop_timeout_s)) for container, job in containers),
            )


async def _stop_wrapper(wrapper: ProcessId) -> None:
    pidfd.send(wrapper, CANCEL)
    pidfd.send(wrapper, signal.SIGCONT)
    await pidfd.exited(wrapper)


async def _stop_container(container: Container, stop_timeout_s: float) -> None:
    with suppress(CommandError):  # Docker is stopping too, and then sends the SIGTERM itself
        await control.stop(container, stop_timeout_s)
    await pidfd.exited(container.init)
