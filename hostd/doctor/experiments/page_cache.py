"""Whether evicting a file's cache raises MemFree, and whether CUDA's free memory follows."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from hostd.core.units import GIB, format_size
from hostd.doctor.evidence import Evidence
from hostd.doctor.experiments.cuda_process import CONTEXT_BYTES, cuda_process
from hostd.doctor.experiments.readings import Memory, judged
from hostd.doctor.finding import Finding, NotTestedError
from hostd.doctor.trial_memory import room_for
from hostd.models import page_cache as cache

_SIZE_BYTES = GIB
_FOLDER = "/var/tmp"  # /tmp is often in memory


def page_cache(evidence: Evidence) -> Iterator[Finding]:
    with room_for(evidence, _SIZE_BYTES, CONTEXT_BYTES * evidence.is_unified), ExitStack() as held:
        cuda = None
        with suppress(NotTestedError):  # the experiment before this one has said why
            cuda = held.enter_context(cuda_process()) if evidence.is_unified else None
        descriptor = _cached_file(held)
        cuda_free_bytes, filled = cuda.free_bytes() if cuda else 0, Memory.read()
        cache.drop(descriptor)
        yield judge_eviction(filled, Memory.read())
        if cuda:
            yield judge_cuda_free(filled, cuda_free_bytes, cuda.free_bytes())


def judge_eviction(filled: Memory, evicted: Memory) -> Finding:
    risen_bytes, freed_bytes = evicted.free_bytes - filled.free_bytes, evicted.freed_since(filled)
    return judged(
        freed_bytes > _SIZE_BYTES // 2,
        "evicting a file's cache frees its memory",
        f"evicting {format_size(_SIZE_BYTES)} freed {format_size(freed_bytes)}, "
        f"and MemFree rose by {format_size(risen_bytes)} at once",
        {"evicted_bytes": _SIZE_BYTES, "freed_bytes": freed_bytes, "mem_free_risen_bytes": risen_bytes},
    )


def judge_cuda_free(filled: Memory, cuda_bytes: int, cuda_evicted_bytes: int) -> Finding:
    """With the file cached, MemFree and MemAvailable are at least its size apart, so CUDA can be near only one."""
    return judged(
        abs(cuda_bytes - filled.free_bytes) < min(_SIZE_BYTES // 2, abs(cuda_bytes - filled.available_bytes)),
        "CUDA's free memory is MemFree",
        f"CUDA said {format_size(cuda_bytes)} with MemFree at {format_size(filled.free_bytes)} and MemAvailable at "
        f"{format_size(filled.available_bytes)}, and {format_size(cuda_evicted_bytes)} after the eviction",
        {
            "cuda_free_bytes": cuda_bytes,
            "mem_free_bytes": filled.free_bytes,
            "mem_available_bytes": filled.available_bytes,
            "cuda_free_evicted_bytes": cuda_evicted_bytes,
        },
    )


def _cached_file(held: ExitStack) -> int:
    """A file with no name that is all one hole. Reading it fills the cache, and nothing is written to the disk."""
    try:
        file = held.enter_context(tempfile.TemporaryFile(dir=_FOLDER))  # noqa: SIM115
        file.truncate(_SIZE_BYTES)
        cache.fetch(file.fileno(), 0, _SIZE_BYTES)
    except OSError as error:
        raise NotTestedError(f"cannot make a file in {_FOLDER}: {error.strerror}") from None
    if (cache.cached_bytes(file.fileno(), 0, _SIZE_BYTES) or 0) < _SIZE_BYTES * 3 // 4:
        raise NotTestedError(f"a file in {_FOLDER} does not stay in the page cache")
    return file.fileno()
