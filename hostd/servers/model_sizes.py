"""What a model takes under a command's own flags, whichever server that command starts."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hostd.core.claims import HOST
from hostd.core.ledger import BoxKind, Ledger, Pool
from hostd.errors import HostdError
from hostd.models.estimate import Estimate, Serving, estimate
from hostd.models.loaders import context_in
from hostd.models.model import Weights
from hostd.servers.adapters import adapters
from hostd.servers.protocol import Adapter
from hostd.servers.wrapped import container_call

# A size that is cut down to the box leaves this much, so that it does not wait for every small job to end.
_SMALL_WORK_FRACTION = 1 / 32


@dataclass(frozen=True)
class ServedModel:
    weights: Weights
    serving: Serving
    companions: Sequence[Weights] = ()

    def estimate(self, *, uses_gpu: bool) -> Estimate:
        return estimate(self.weights, self.serving, self.companions, uses_gpu=uses_gpu)

    def size_bytes(self, ledger: Ledger, service_name: str | None = None) -> int:
        """Return what a server takes for it, on the GPU if the box has one."""
        room_bytes = most_room_bytes(ledger, model_pools(ledger), service_name)
        return self.estimate(uses_gpu=ledger.kind is not BoxKind.HOST).within(room_bytes)


async def served(weights: Weights, serving: Serving, find: Callable[[str], Awaitable[Weights]]) -> ServedModel:
    """A companion that cannot be found is left out, since the server may be about to download it."""
    companions = []
    for name in serving.companions:
        with suppress(HostdError):
            if (found := await find(name)).files[0] not in weights.files:
                companions.append(found)
    return ServedModel(weights, serving, companions)


def serving_of(command: Sequence[str], environment: Mapping[str, str], adapter: Adapter | None = None) -> Serving:
    """`command` may start the server in a shell or a container. Without `adapter`, it also has to name the server."""
    adapter = adapter or next((each for each in adapters().values() if each.command_in(command)), None)
    if adapter is None:
        return Serving(context_in(command))
    call = container_call(command)
    return adapter.serving_in(adapter.command_in(command) or command, call.environment if call else environment)


def model_pools(ledger: Ledger) -> list[Pool]:
    return [pool for pool in ledger.pools.values() if pool.card is not None] or [ledger.pools[HOST]]


def most_room_bytes(ledger: Ledger, pools: Sequence[Pool], service_name: str | None = None) -> int:
    """Return about the most that one model could get, once running work had ended and services on demand had stopped.

    What the service that is to load it holds already counts as room.
    """
    later = ledger.headroom_later()
    in_servers = [
        account.used + account.promised(with_peak=False)
        for account in ledger.accounts
        if any(each.is_on_demand or each.name == service_name for each in account.services)
    ]
    room_bytes = max(later.get(pool.name, 0) + sum(held[pool.name] for held in in_servers) for pool in pools)
    return round(room_bytes * (1 - _SMALL_WORK_FRACTION))
