"""A load's record in words."""

from hostd import replies
from hostd.core.units import format_size


def format_rate(bytes_per_s: float | None) -> str:
    return f"{(bytes_per_s or 0) / 1e6:,.0f} MB/s"


def format_window(window_bytes: int) -> str:
    return format_size(window_bytes) if window_bytes else "off"


def load_progress(load: replies.Load) -> str:
    sizes = f"{format_size(load['loaded_bytes'])} of {format_size(load['size_bytes'])}"
    return f"loaded {sizes} in {load['duration_s']:.1f}s, {format_rate(load['bytes_per_s'])}"


def load_facts(load: replies.Load) -> list[tuple[str, str]]:
    ahead = (
        f"{format_size(load['prefetched_bytes'])} read ahead, {format_size(load['unused_bytes'])} of that never used"
    )
    return [
        ("load", ", ".join(filter(None, [load["cache"], load_progress(load), f"{load['major_faults']} major faults"]))),
        ("read", f"{format_size(load['read_bytes'])} from {load['mount'] or 'storage'}; {ahead}"),
        ("window", f"{format_window(load['window_bytes'])} ({load['window_basis']})" if load["window_basis"] else ""),
    ]
