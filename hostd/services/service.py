"""One followed server, and what the ledger keeps for it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from hostd.config.services import ServiceConfig
from hostd.core.claims import HOST, Amounts
from hostd.core.leases import Usage
from hostd.core.ledger import Pool, ServiceHolding
from hostd.services.adapters import ADAPTERS
from hostd.services.discovery import Sighting
from hostd.services.lifecycle import Lifecycle
from hostd.services.protocol import Observation

# On a GB10, vLLM's start overshoots its share by 17 GiB or more. A sixth of that pool is 20 GiB.
START_PEAK_FRACTION = 1 / 6


@dataclass(frozen=True)
class Measured:
    sighting: Sighting
    usage: Usage
    mapped_weights_bytes: int = 0
    lease_id: str | None = None


@dataclass
class Service:
    name: str
    kind: str
    lifecycle: Lifecycle
    config: ServiceConfig | None = None
    url: str | None = None
    port: int | None = None
    measured: Measured | None = field(default=None, repr=False)  # None while it has no process

    @property
    def observation(self) -> Observation:
        return self.lifecycle.observation or Observation()

    @property
    def share(self) -> float | None:
        return self.observation.share or (self.measured.sighting.launch.share if self.measured else None)

    @property
    def lacks_share(self) -> bool:
        return self.observation.lacks_share or bool(self.measured and self.measured.sighting.launch.lacks_share)

    def share_bytes(self, pool: Pool) -> int | None:
        if self.config and self.config.memory is not None:
            return self.config.memory
        return None if self.share is None else round(self.share * pool.total_bytes)

    def homes(self, pools: Mapping[str, Pool]) -> list[Pool]:
        """The pools that its share comes from. Until it has touched a discrete card, that may be any of them."""
        cards = [pool for pool in pools.values() if pool.card is not None]
        used = self.measured.usage.amounts if self.measured else Counter()
        return [card for card in cards if used[card.name]] or cards or [pools[HOST]]

    def holding(self, pools: Mapping[str, Pool], now: float) -> ServiceHolding | None:
        if self.measured is None:
            return None
        shares: Amounts = Counter()
        peaks: Amounts = Counter()
        for pool in self.homes(pools):
            shares[pool.name] = min(self.share_bytes(pool) or 0, pool.total_bytes)
            peaks[pool.name] = min(self._start_peak_bytes(pool), pool.total_bytes - shares[pool.name])
        return ServiceHolding(
            name=self.name,
            used=self.measured.usage.amounts,
            is_starting=self.lifecycle.state(now) == "starting",
            share=shares,
            start_peak=peaks,
            mapped_weights=Counter({HOST: self.measured.mapped_weights_bytes}),
            lease_id=self.measured.lease_id,
        )

    def _start_peak_bytes(self, pool: Pool) -> int:
        if self.config and self.config.start_peak is not None:
            return self.config.start_peak
        if not ADAPTERS[self.kind].RESERVES_AT_START:
            return 0
        if self.share_bytes(pool) is None:
            return pool.total_bytes  # with no share set, it may take everything
        return round(pool.total_bytes * START_PEAK_FRACTION)
