"""Whether a request would make Ollama load a model, and how much that would take.

Its store usually belongs to another user, so all of this comes from its API.
"""

from dataclasses import dataclass

from hostd.core.ledger import BoxKind, Ledger
from hostd.core.units import GIB
from hostd.services.ollama import is_same_model, loaded_models
from hostd.services.protocol import LoadedModel
from hostd.services.server import Server
from hostd.weights.attention import attention_in_gguf
from hostd.weights.estimate import estimate
from hostd.weights.model import Weights

_SMALLEST_CONTEXT = 4096
_DEFAULT_CONTEXTS = ((47 * GIB, 262144), (23 * GIB, 32768))  # by the GPU's memory


@dataclass(frozen=True)
class LoadSize:
    """OLLAMA_CONTEXT_LENGTH cannot be read from outside, so a request that sets no context has a range of sizes."""

    least_bytes: int
    most_bytes: int

    def within(self, room_bytes: int) -> int:
        return max(self.least_bytes, min(self.most_bytes, room_bytes))


async def is_loaded(server: Server, wanted: LoadedModel) -> bool:
    return any(
        is_same_model(each.name, wanted.name) and (wanted.context or 0) <= (each.context or wanted.context or 0)
        for each in await loaded_models(server)
    )


async def size_of(server: Server, wanted: LoadedModel, ledger: Ledger) -> LoadSize | None:
    """Return None for a model that it does not have, or that runs elsewhere."""
    entry = next(
        (each for each in (await server.get("/api/tags"))["models"] if is_same_model(each["name"], wanted.name)), None
    )
    if entry is None or entry.get("remote_host"):
        return None
    attention = attention_in_gguf((await server.post("/api/show", {"model": wanted.name})).get("model_info") or {})
    weights = Weights(wanted.name, [], entry["size"], "gguf", attention, [])
    has_gpu = ledger.kind is not BoxKind.HOST
    gpu_bytes = max(
        (pool.total_bytes for pool in ledger.pools.values() if pool.card is not None or ledger.kind is BoxKind.UNIFIED),
        default=0,
    )
    default = next(
        (context for least_bytes, context in _DEFAULT_CONTEXTS if gpu_bytes >= least_bytes), _SMALLEST_CONTEXT
    )

    def bytes_at(context: int) -> int:
        longest = (attention and attention.longest_context) or context
        return estimate(weights, min(context, longest), uses_gpu=has_gpu).total_bytes

    return LoadSize(bytes_at(wanted.context or _SMALLEST_CONTEXT), bytes_at(wanted.context or default))
