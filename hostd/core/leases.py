"""Granted claims, who holds them, and how much of them is seen in use."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from hostd.core.claims import HOST, Amounts, Grant, Rank


@dataclass(frozen=True)
class ProcessId:
    """One process for all time: a PID alone is reused."""

    boot_id: str
    pid: int
    start_ticks: int


@dataclass(frozen=True)
class Container:
    """A whole container, or the part of one that a `docker exec` started."""

    id: str
    init: ProcessId  # its first process
    engine: str = "docker"
    exec_session: int | None = None  # for such a part, the session that its processes share


@dataclass(frozen=True)
class Usage:
    """What a group of processes was seen to use."""

    private: Amounts = field(default_factory=Counter)  # anonymous and GPU memory, by pool
    shared_bytes: int = 0
    is_whole: bool = True  # false when GPU memory could not be read

    @property
    def amounts(self) -> Amounts:
        return self.private + Counter({HOST: self.shared_bytes})

    def least(self, other: "Usage") -> "Usage":
        shared_bytes = min(self.shared_bytes, other.shared_bytes)
        return Usage(self.private & other.private, shared_bytes, self.is_whole and other.is_whole)


@dataclass(frozen=True)
class Baseline:
    """How things stood at the grant. Only growth since then is the lease's."""

    usage: Usage
    box_shared_bytes: int


@dataclass(frozen=True)
class Lease:
    """Only `LeaseTable` replaces one."""

    id: str
    name: str
    grant: Grant
    rank: Rank
    granted_at: float
    boot_id: str
    baseline: Baseline | None = None  # None until the holder has been measured whole
    process: ProcessId | None = None
    container_name: str | None = None
    container: Container | None = None
    more_containers: tuple[Container, ...] = ()  # of a compose project
    parent_id: str | None = None
    job_id: str | None = None
    service: str | None = None  # whose growth is this lease's use, since it does the job's work
    is_lasting: bool = False
    unified_gpu_bytes: int = 0  # the part of its host memory that was claimed as GPU memory
    ttl_s: float | None = None
    expires_at: float | None = None

    @property
    def containers(self) -> tuple[Container, ...]:
        return (self.container, *self.more_containers) if self.container else ()


def lineage(lease: Lease, leases: Mapping[str, Lease]) -> Iterator[Lease]:
    """Yield `lease`, then each lease that encloses it, outwards."""
    yield lease
    if lease.parent_id and lease.parent_id in leases:
        yield from lineage(leases[lease.parent_id], leases)


def outermost(lease: Lease, leases: Mapping[str, Lease]) -> Lease:
    *_, last = lineage(lease, leases)
    return last


def families(leases: Mapping[str, Lease]) -> list[list[Lease]]:
    """Group the leases whose memory cannot be told apart: nested ones, and those of one process.

    Families and their members come oldest first. A family's processes are credited once, through its first member.
    """
    by_holder: dict[ProcessId | str, list[Lease]] = {}
    for lease in sorted(leases.values(), key=lambda lease: lease.granted_at):
        root = outermost(lease, leases)
        by_holder.setdefault(root.process or root.id, []).append(lease)
    return list(by_holder.values())


def credit(leases: Iterable[Lease], usage: Mapping[str, Usage], box_shared_bytes: int) -> dict[str, Amounts]:
    """Return each lease's growth since its grant, by lease id. A lease that was not measured gets none."""
    credited: dict[str, Amounts] = {}
    shared_credited_bytes = 0
    for lease in sorted(leases, key=lambda lease: lease.granted_at, reverse=True):
        now, then = usage.get(lease.id), lease.baseline
        if now is None or then is None:
            continue
        # Mapping shared memory that already exists costs nothing, so credit no more than the box has gained.
        box_growth_bytes = box_shared_bytes - then.box_shared_bytes - shared_credited_bytes
        shared_bytes = max(0, min(now.shared_bytes - then.usage.shared_bytes, box_growth_bytes))
        if lease.parent_id is None:
            shared_credited_bytes += shared_bytes
        credited[lease.id] = now.private - then.usage.private + Counter({HOST: shared_bytes})
    return credited
