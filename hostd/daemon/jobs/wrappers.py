"""All that the supervisor does to processes."""

import signal

from hostd.core.leases import ProcessId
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

    def kill_descendants(self, wrapper: ProcessId) -> str | None:
        """Return what went wrong, if any was spared."""
        trouble = None
        for process in filter(None, map(procfs.identify, procfs.descendants(wrapper.pid))):
            try:
                pidfd.send(process, signal.SIGKILL)
            except PermissionError:
                trouble = f"its process {process.pid} is another user's"
        return trouble
