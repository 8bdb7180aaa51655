"""The process that talks to NVML: one line of JSON out for each line in.

NVML can block for minutes on a box that is short of memory, beyond the reach of any signal. In a process of its own,
that holds up neither the daemon's replies nor its exit.
"""

import json
import signal
import sys
from collections.abc import Callable
from typing import Any

import pynvml

from hostd.machine import prctl

_NO_GPU = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)


def _optional(query: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None


def _memory(handle: Any) -> dict[str, int | None]:
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
    except pynvml.NVMLError as error:
        if error.value != pynvml.NVML_ERROR_NOT_SUPPORTED:
            raise  # a card that fails is not thereby a GB10
        return {"total_bytes": None, "free_bytes": None}
    return {"total_bytes": memory.total, "free_bytes": memory.free}


def _processes(handle: Any) -> list[tuple[int, int]] | None:
    compute = _optional(pynvml.nvmlDeviceGetComputeRunningProcesses, handle)
    graphics = _optional(pynvml.nvmlDeviceGetGraphicsRunningProcesses, handle) or []
    if compute is None or any(each.usedGpuMemory is None for each in compute):
        return None
    return [(each.pid, each.usedGpuMemory or 0) for each in graphics + compute]


def _device(index: int) -> dict[str, Any]:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    processes = _processes(handle)  # before the card's memory: the next reading then brackets it
    utilization = _optional(pynvml.nvmlDeviceGetUtilizationRates, handle)
    power_mw = _optional(pynvml.nvmlDeviceGetPowerUsage, handle)
    return {
        "index": index,
        "name": _optional(pynvml.nvmlDeviceGetName, handle),
        "uuid": _optional(pynvml.nvmlDeviceGetUUID, handle),
        **_memory(handle),
        "processes": processes,
        "utilization_percent": None if utilization is None else utilization.gpu,
        "temperature_c": _optional(pynvml.nvmlDeviceGetTemperature, handle, pynvml.NVML_TEMPERATURE_GPU),
        "power_w": None if power_mw is None else power_mw / 1000,
    }


def _answer(**reply: Any) -> None:
    print(json.dumps(reply), flush=True)


def main() -> None:
    prctl.set_name("hostd-nvml")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # if the daemon dies, end with no traceback in its log
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
        for _ in sys.stdin:
            _answer(devices=[_device(index) for index in range(count)])
    except pynvml.NVMLError as error:
        _answer(error=str(error), has_no_gpu=error.value in _NO_GPU)


if __name__ == "__main__":
    main()
