"""How much memory to claim for work whose owner gave no size."""

from collections.abc import Sequence
from typing import NamedTuple

from hostd.core.jobs import Peak
from hostd.core.units import GIB, MIB

DEFAULT_CLAIM_BYTES = GIB
RUNS_REMEMBERED = 5

_PEAK_MARGIN = 0.25
_LEAST_MARGIN_BYTES = 64 * MIB
_WEIGHTS_MARGIN = 0.2
_LOADER_BYTES = 512 * MIB


class LikePeak(NamedTuple):
    """The highest peak among the latest runs of commands that differ from one only in their arguments."""

    peak: Peak
    job_id: str  # of the one that took most
    has_succeeded: bool  # any of them


def highest(peaks: Sequence[Peak]) -> Peak:
    return Peak(max(peak.memory_bytes for peak in peaks), max(peak.gpu_memory_bytes for peak in peaks))


def claim_for_peak(peak_bytes: int, limit_bytes: int) -> int:
    """Add a margin to an earlier peak, but never so much that work which fitted then is refused now."""
    if not peak_bytes:
        return 0
    margin_bytes = max(int(peak_bytes * _PEAK_MARGIN), _LEAST_MARGIN_BYTES)
    return min(peak_bytes + margin_bytes, max(peak_bytes, limit_bytes))


def claim_for_weights(weights_bytes: int) -> int:
    """The weights, room for activations, and the loader itself. A long context's KV cache needs more."""
    return int(weights_bytes * (1 + _WEIGHTS_MARGIN)) + _LOADER_BYTES
