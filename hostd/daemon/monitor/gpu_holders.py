"""Naming the processes that hold GPU memory, and belong to no service or lease."""

from collections import Counter
from collections.abc import Collection
from pathlib import PurePath
from typing import NamedTuple

from hostd.machine.gpus.protocol import GpuReading
from hostd.machine.processes import Process, ProcessTable
from hostd.servers.command_lines import positional, program_and_arguments, program_name

_RUNNERS = ("uvicorn", "gunicorn", "hypercorn", "granian", "node", "bun", "torchrun", "torch.distributed.run")


class GpuHolder(NamedTuple):
    pid: int
    name: str
    pool: str
    used_bytes: int


def other_gpu_holders(gpus: GpuReading, table: ProcessTable, known_pids: Collection[int]) -> list[GpuHolder]:
    """The largest comes first."""
    used_bytes: Counter[tuple[int, str]] = Counter()
    for gpu in gpus.gpus or ():
        used_bytes.update({(pid, gpu.pool): size for pid, size in (gpu.process_bytes or {}).items()})
    others = ((pid, pool, size) for (pid, pool), size in (+used_bytes).most_common() if pid not in known_pids)
    return [GpuHolder(pid, name_of(table.get(pid), table), pool, size) for pid, pool, size in others]


def name_of(process: Process | None, table: ProcessTable) -> str:
    """Name it by its script. A worker that Python spawned has none, and goes by its parent's."""
    for each in (process, *table.ancestors(process)) if process else ():
        program, arguments = program_and_arguments(each.command)
        if program:
            name = program_name(program)
            script = positional(arguments) if name in _RUNNERS else None
            return f"{name} {PurePath(script).name}" if script else name
        if "--multiprocessing-fork" not in each.command:
            return PurePath(each.command[0]).name if each.command else "unknown"
    return "unknown"
