"""Making sure that a test of the GPU cannot be what runs the box out of memory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from hostd.client.leasing import lease
from hostd.core.units import format_size
from hostd.doctor.evidence import Evidence
from hostd.doctor.finding import NotTestedError
from hostd.errors import HostdError
from hostd.machine.meminfo import read_meminfo


@contextmanager
def room_for(evidence: Evidence, memory_bytes: int, gpu_bytes: int, slots: Mapping[str, int] = {}) -> Iterator[None]:
    """Hold a lease or, with no daemon, go by the ledger's rules. Raises NotTestedError if it does not fit now."""
    if evidence.gpus.gpus == ():
        gpu_bytes = 0
    elif evidence.gpus.problem and gpu_bytes:
        raise NotTestedError("NVML gives no reading, and a driver in that state is best left alone")
    if evidence.status is None:
        _look_for_room(evidence, memory_bytes + gpu_bytes * evidence.is_unified)
        yield
        return
    terms = {"memory": memory_bytes, "gpu_memory": gpu_bytes}
    try:
        with lease("hostd doctor", **terms, slots=slots, wait=0, state_dir=evidence.state.path):
            yield
    except HostdError as error:
        raise NotTestedError(f"hostd did not admit the test: {error}") from None


def _look_for_room(evidence: Evidence, needed_bytes: int) -> None:
    if evidence.view is None or evidence.is_daemon_silent:
        raise NotTestedError("what is promised to other work is unknown")
    if starting := [each["name"] for each in evidence.view.services if each["state"] == "starting"]:
        raise NotTestedError(f"{starting[0]} is starting, and a neighbour could upset it")
    reserved_bytes = evidence.floor_bytes + evidence.view.memory["promised_bytes"]
    grantable_bytes = max(0, (read_meminfo().available_bytes or 0) - reserved_bytes)
    if grantable_bytes < needed_bytes:
        raise NotTestedError(f"it needs {format_size(needed_bytes)}, and {format_size(grantable_bytes)} is grantable")
