"""All that the supervisor does to processes."""

import signal

from hostd.core.leases import ProcessId
from hostd.errors import HostdError
from hostd.machine import pidfd, procfs
from hostd.runner.folder import JobFolder
from hostd.runner.signals import CANCEL
from hostd.runner.spawn import Spare, SpawnedWrapper


class Wrappers:
    def __init__(self) -> None:
        self._spare = Spare()

    def close(self) -> None:
        self._spare.close()

    def spawn(self, folder: JobFolder, module: str) -> SpawnedWrapper:
        return SpawnedWrapper(folder, module, self._spare)

    def prepare_next(self) -> None:
        self._spare.replenish()

    async def exited(self, wrapper: ProcessId) -> None:
        await pidfd.exited(wrapper)

    def is_alive(self, process: ProcessId) -> bool:
        return procfs.is_alive(process)

    def cancel(self, wrapper: ProcessId) -> None:
        pidfd.send(wrapper, CANCEL)
        pidfd.send(wrapper, signal.SIGCONT)  # it may be suspended with Ctrl-Z

    def kill_descendants(self, wrapper: ProcessId) -> None:
        """Raises HostdError if any was spared. It looks again, for those that were forked meanwhile."""
        signalled, spared = {wrapper.pid}, []
        while procfs.is_alive(wrapper) and (pids := set(procfs.tree(wrapper.pid)) - signalled):
            signalled |= pids
            for process in filter(None, map(procfs.identify, pids)):
                try:
                    pidfd.send(process, signal.SIGKILL)
                except PermissionError:
                    spared.append(process.pid)
            if spared:
                raise HostdError(f"its process {spared[0]} is another user's")
