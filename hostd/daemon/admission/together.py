"""Which of several models could stay loaded side by side, as services on demand. Pure."""

from collections.abc import Sequence
from itertools import combinations

from hostd import replies
from hostd.core.ledger import Pool, total
from hostd.planner.snapshot import Snapshot
from hostd.servers.adapters import adapters
from hostd.servers.model_sizes import model_pools


def judge_together(fits: Sequence[replies.Fit], snapshot: Snapshot) -> replies.Fits:
    """They are held against one pool, with the room that it has once running work and services on demand give way."""
    later = snapshot.ledger.headroom_later()
    on_demand = total(each.held for each in snapshot.services.values() if each.is_on_demand)
    pool = max(model_pools(snapshot.ledger), key=lambda each: later.get(each.name, 0) + on_demand[each.name])
    room_bytes = max(0, later.get(pool.name, 0) + on_demand[pool.name])
    sizes = [_size_bytes(fit) for fit in fits]

    def do_fit(numbers: tuple[int, ...]) -> bool:
        """Any of them may be the last to start. One that starts alone may do without its peak."""
        peak_bytes = max(_peak_bytes(fits[each], pool) for each in numbers) if len(numbers) > 1 else 0
        return sum(sizes[each] for each in numbers) + peak_bytes <= room_bytes

    groups: list[tuple[int, ...]] = []
    for count in range(len(fits), 0, -1):
        found = filter(do_fit, combinations(range(len(fits)), count))
        groups += [each for each in found if not any(set(each) < set(larger) for larger in groups)]
    return replies.Fits(
        fits=list(fits),
        sizes_bytes=sizes,
        shares=[round(size_bytes / pool.total_bytes, 2) for size_bytes in sizes],
        room_bytes=room_bytes,
        start_peak_bytes=max(_peak_bytes(fit, pool) for fit in fits),
        together=list(map(list, groups)),
    )


def _size_bytes(fit: replies.Fit) -> int:
    launch = fit["model"] and fit["model"]["launch"]
    return launch["size_bytes"] if launch else fit["gpu_memory_bytes"] or fit["memory_bytes"]


def _peak_bytes(fit: replies.Fit, pool: Pool) -> int:
    """Return what its first start needs beyond its size. A peak may use the floor."""
    launch = fit["model"] and fit["model"]["launch"]
    if not (launch and adapters()[launch["server"]].share_option):
        return 0
    peak_bytes = round(pool.total_bytes * adapters()[launch["server"]].start_peak_fraction)
    return max(0, peak_bytes - (pool.floor_bytes - pool.critical_bytes))
