"""What a piece of work asks for, and the resources that answer it."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

# Bytes by pool name and counts by slot name. Counter's `-` stops at zero, as every sum in the ledger should.
Amounts = Counter[str]

HOST = "host"
DEFAULT_PRIORITY = 5
HIGHEST_PRIORITY = 10


class Slot(StrEnum):
    GPU = "gpu"
    NVENC = "nvenc"
    CPU_ENCODE = "cpu_encode"


def card_pool(card: int) -> str:
    """Name the pool of the discrete card with this NVML index."""
    return f"gpu{card}"


@dataclass(frozen=True)
class Claim:
    memory_bytes: int = 0
    gpu_memory_bytes: int = 0
    slots: dict[str, int] = field(default_factory=dict)
    cards: tuple[int, ...] = ()  # the only discrete cards that will do; empty for any
    may_use_floor: bool = False  # for CPU encodes, so that a full box still renders
    is_lasting: bool = False  # it does not end by itself, so nothing should wait for it to
    is_guess: bool = False  # nobody gave or measured this size

    @property
    def uses_gpu(self) -> bool:
        return bool(self.gpu_memory_bytes or self.slots.get(Slot.GPU) or self.slots.get(Slot.NVENC))

    def on(self, card: int | None) -> Amounts:
        """What this takes when placed on a discrete card, or with none, when GPU memory is the host's."""
        amounts = Counter({HOST: self.memory_bytes, **self.slots})
        amounts[HOST if card is None else card_pool(card)] += self.gpu_memory_bytes
        return +amounts


@dataclass(frozen=True)
class Grant:
    amounts: Amounts
    card: int | None = None
    drawn: Amounts = field(
        default_factory=Counter
    )  # the part of `amounts` that an enclosing lease, or a job's service, holds


@dataclass(frozen=True)
class Rank:
    """A place in the queue."""

    priority: int
    queued_at: float

    def __lt__(self, other: "Rank") -> bool:
        return (-self.priority, self.queued_at) < (-other.priority, other.queued_at)
