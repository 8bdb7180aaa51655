"""From a reading, the leases and the services to a ledger."""

from collections.abc import Callable, Iterable, Mapping

from hostd.config import Config, MemoryConfig
from hostd.core.claims import HOST
from hostd.core.leases import Lease, credit
from hostd.core.ledger import BoxKind, Ledger, Pool, ServiceHolding
from hostd.daemon.monitor.reading import Reading
from hostd.machine.gpus.protocol import Gpu, GpuReading
from hostd.servers.adapters import adapters
from hostd.servers.service import Service


def balance(
    config: Config,
    reading: Reading,
    leases: Mapping[str, Lease],
    services: Iterable[Service],
    now: float,
    holding_of: Callable[[Service, Mapping[str, Pool], float], ServiceHolding | None] = Service.holding,
) -> Ledger:
    cards = [_card_pool(gpu) for gpu in reading.gpus.gpus or () if not gpu.is_unified]
    pools = {pool.name: pool for pool in (_host_pool(config.memory, reading), *cards)}
    slots = (adapters()[each.kind].slots(name) for name, each in config.services.items())
    return Ledger(
        kind=_box_kind(reading.gpus),
        pools=pools,
        slots=config.slots.model_dump() | {name: count for each in slots for name, count in each.items()},
        leases=dict(leases),
        used=credit(leases.values(), reading.usage, reading.meminfo.shared_bytes),
        last_seen=credit(leases.values(), reading.last_whole_usage, reading.meminfo.shared_bytes),
        services=tuple(filter(None, (holding_of(service, pools, now) for service in services))),
        gpu_source=reading.gpus.source,
    )


def _box_kind(reading: GpuReading) -> BoxKind:
    if reading.gpus is None:
        return BoxKind.UNKNOWN
    if not reading.gpus:
        return BoxKind.HOST
    return BoxKind.UNIFIED if all(gpu.is_unified for gpu in reading.gpus) else BoxKind.DISCRETE


def _host_pool(memory: MemoryConfig, reading: Reading) -> Pool:
    meminfo = reading.meminfo
    unified = [gpu for gpu in reading.gpus.gpus or () if gpu.is_unified]
    return Pool(
        name=HOST,
        total_bytes=meminfo.total_bytes,
        available_bytes=meminfo.available_bytes,
        free_bytes=meminfo.free_bytes,
        floor_bytes=memory.floor_bytes(meminfo.total_bytes),
        critical_bytes=memory.critical_bytes(meminfo.total_bytes),
        unexplained_bytes=None if reading.gpus.gpus is None else _unowned_bytes(meminfo.unaccounted_bytes, unified),
    )


def _card_pool(gpu: Gpu) -> Pool:
    """A card has no floor: running out fails one job, and does not freeze the box."""
    assert gpu.total_bytes
    unexplained_bytes = None if gpu.free_bytes is None else _unowned_bytes(gpu.total_bytes - gpu.free_bytes, [gpu])
    return Pool(
        gpu.pool, gpu.total_bytes, gpu.free_bytes, gpu.free_bytes, unexplained_bytes=unexplained_bytes, card=gpu.index
    )


def _unowned_bytes(held_bytes: int, gpus: list[Gpu]) -> int | None:
    for gpu in gpus:
        if gpu.process_bytes is None:
            return None
        held_bytes -= sum(gpu.process_bytes.values())
    return max(0, held_bytes)
