"""Model loads: how one should be read ahead, and how it went."""

from dataclasses import dataclass
from typing import Literal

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
