"""The box's GPUs, read through the NVML helper without ever waiting long for it."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import wait as wait_for_readable
from typing import Any

from hostd.machine.gpus.protocol import Gpu, GpuReading

_PATIENCE_S = 0.08
_LONGEST_PATIENCE_S = 1.0
_RETRY_FAILED_S = 5.0
_RETRY_ABSENT_S = 60.0  # the driver may load after hostd starts
_SAME_SIZE_TOLERANCE = 0.005  # tight, because a 24 GiB card in a 24 GiB PC is only 2% apart


def shares_host_memory(name: str | None, total_bytes: int | None, host_total_bytes: int) -> bool:
    """A GB10 reports no total, a total of zero, or about the host's, depending on its driver."""
    if not total_bytes or "GB10" in (name or ""):
        return True
    return abs(total_bytes - host_total_bytes) <= host_total_bytes * _SAME_SIZE_TOLERANCE


class NvidiaProbe:
    """At most one question is ever outstanding, so a hang is waited for only once."""

    def __init__(self, host_total_bytes: int) -> None:
        self._host_total_bytes = host_total_bytes
        self._helper: subprocess.Popen[bytes] | None = None
        self._start_after = 0.0
        self._asked_at: float | None = None
        self._answered_at = time.monotonic()
        self._patience_s = _PATIENCE_S
        self._without_figures = GpuReading(problem="it has not answered yet")
        self._lock = threading.Lock()
        self._is_closed = False

    def read(self, patience_s: float = 0.0) -> GpuReading:
        with self._lock:
            return self._read(patience_s)

    def close(self) -> None:
        self._is_closed = True
        self._kill_helper()

    def _read(self, patience_s: float) -> GpuReading:
        if self._asked_at is not None:
            self._receive(0)  # a late answer tells which GPUs there are, but its figures are stale
        if self._asked_at is None and self._ask() and (reading := self._receive(patience_s or self._patience_s)):
            return reading
        if self._without_figures.gpus == ():
            return GpuReading(())
        return replace(self._without_figures, silent_s=time.monotonic() - self._answered_at, source="NVML")

    def _kill_helper(self) -> None:
        """Do not wait for it: a hung one may not die for minutes."""
        if self._helper:
            self._helper.kill()

    def _ask(self) -> bool:
        if self._helper is None and not self._is_closed and time.monotonic() >= self._start_after:
            command = [sys.executable, "-P", "-m", "hostd.machine.gpus.nvidia.helper"]
            self._helper = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        if self._helper is None:
            return False
        assert self._helper.stdin
        with suppress(BrokenPipeError):  # it has exited, and its last line says why
            os.write(self._helper.stdin.fileno(), b"\n")
        self._asked_at = time.monotonic()
        return True

    def _receive(self, timeout_s: float) -> GpuReading | None:
        assert self._helper
        assert self._helper.stdout
        assert self._asked_at is not None
        if not wait_for_readable([self._helper.stdout.fileno()], timeout_s):
            return None
        reply = json.loads(self._helper.stdout.readline() or b'{"error": "its process crashed"}')
        took_s, self._asked_at = time.monotonic() - self._asked_at, None
        if "error" in reply:
            self._give_up(reply)
            return None
        # A driver that is merely slow must not look hung for ever, so wait longer after a late answer.
        is_late = took_s > self._patience_s
        self._patience_s = min(_LONGEST_PATIENCE_S, max(_PATIENCE_S, 2 * (self._patience_s if is_late else took_s)))
        self._answered_at = time.monotonic()
        gpus = tuple(map(self._gpu, reply["devices"]))
        known = tuple(Gpu(gpu.index, gpu.name, gpu.uuid, gpu.total_bytes, gpu.is_unified) for gpu in gpus)
        self._without_figures = GpuReading(known, "it does not answer")
        return GpuReading(gpus, source="NVML")

    def _give_up(self, reply: dict[str, Any]) -> None:
        self._kill_helper()
        self._helper = None
        known = self._without_figures.gpus
        is_absent = reply.get("has_no_gpu") and not known
        self._without_figures = GpuReading(() if is_absent else known or None, reply["error"])
        self._start_after = time.monotonic() + (_RETRY_ABSENT_S if is_absent else _RETRY_FAILED_S)

    def _gpu(self, device: dict[str, Any]) -> Gpu:
        processes = device.pop("processes")
        return Gpu(
            **device,
            is_unified=shares_host_memory(device["name"], device["total_bytes"], self._host_total_bytes),
            process_bytes=None if processes is None else dict(processes),
        )
