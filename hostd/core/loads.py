"""Model loads: how one should be read ahead, and how it went."""

from dataclasses import dataclass
from typing import Literal

from hostd.core.reasons import Reason
from hostd.core.units import format_size

Pattern = Literal["sequential", "sparse"]


@dataclass(frozen=True)
class Readahead:
    window_bytes: int | None = None  # None to let hostd choose, and 0 for off
    pattern: Pattern = "sequential"
    is_direct: bool = False  # the loader bypasses the page cache
    only_warms: bool = False  # there is no loader: read it all, and leave it cached


@dataclass(frozen=True)
class LoadRecord:
    state: Literal["loading", "stalled", "done"] = "loading"
    cache: Literal["cold", "partial", "warm"] | None = None  # as the load found it; None if the kernel will not say
    mount: str | None = None
    window_bytes: int = 0
    window_basis: str = ""
    size_bytes: int = 0
    loaded_bytes: int = 0
    read_bytes: int | None = None  # from storage, by the loader and hostd together
    prefetched_bytes: int = 0
    unused_bytes: int = 0  # prefetched, and never reached by the loader
    major_faults: int = 0
    duration_s: float = 0.0
    bytes_per_s: float | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Evicting(Reason):
    code = "evicting"
    short_bytes: int

    def __str__(self) -> str:
        return f"CUDA sees only MemFree, which is {format_size(self.short_bytes)} short, so cached model files go first"
