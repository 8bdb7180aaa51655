"""A CUDA context in a child process, which is asked with a time limit."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait as wait_for_readable

from hostd.core.units import MIB
from hostd.doctor.children import ChildError, child, finish
from hostd.doctor.finding import NotTestedError

CONTEXT_BYTES = 768 * MIB  # the room that is asked for; a report says what it took

_ANSWER_S = 8.0


class CudaProcess:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self.pid = process.pid

    def allocate(self, size_bytes: int) -> int:
        """Return what CUDA then calls free."""
        assert self._process.stdin
        assert self._process.stdout
        with suppress(BrokenPipeError):  # it has exited, and its last line says why
            os.write(self._process.stdin.fileno(), b"%d\n" % size_bytes)
        if not wait_for_readable([self._process.stdout.fileno()], _ANSWER_S):
            raise TimeoutError
        return int(self._process.stdout.readline() or finish(self._process, _ANSWER_S))

    def free_bytes(self) -> int:
        return self.allocate(0)


@contextmanager
def cuda_process() -> Iterator[CudaProcess]:
    command = [sys.executable, "-P", "-m", "hostd.doctor.cuda_helper"]
    try:
        with child(command) as process:
            cuda = CudaProcess(process)
            cuda.free_bytes()  # once it answers, its context is there
            yield cuda
    except ChildError as error:
        raise NotTestedError(f"CUDA failed: {str(error).splitlines()[-1]}") from None
