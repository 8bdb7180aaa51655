"""The box's GPUs, whoever made them. Each maker's folder has a `GpuProbe`."""

from dataclasses import dataclass
from typing import Protocol

from hostd.core.claims import HOST, card_pool


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str | None
    uuid: str | None
    total_bytes: int | None
    is_unified: bool
    free_bytes: int | None = None
    process_bytes: dict[int, int] | None = None  # by PID
    utilization_percent: int | None = None
    temperature_c: int | None = None
    power_w: float | None = None

    @property
    def pool(self) -> str:
        return HOST if self.is_unified else card_pool(self.index)


@dataclass(frozen=True)
class GpuReading:
    gpus: tuple[Gpu, ...] | None = None  # None until the driver has said what there is
    problem: str | None = None  # set when this reading has no live figures
    silent_s: float = 0.0
    source: str = "the GPU's driver"  # what messages call it

    @property
    def is_whole(self) -> bool:
        return self.gpus is not None and all(gpu.process_bytes is not None for gpu in self.gpus)

    def is_hidden_for(self, duration_s: float) -> bool:
        """Whether processes' GPU memory has been out of sight for longer than one slow answer explains."""
        return not self.is_whole and (self.problem is None or self.silent_s > duration_s)


class GpuProbe(Protocol):
    """Any thread may read it. Once it is closed, it gives no more figures."""

    def read(self, patience_s: float = 0.0) -> GpuReading:
        """Return a reading taken during this call, or else the known GPUs with no figures."""

    def close(self) -> None: ...
