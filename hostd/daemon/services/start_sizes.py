"""What a service's start or wake asks the planner for. It changes nothing, so a preview can ask for the same."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from hostd.config.services import SHARE
from hostd.core.claims import HIGHEST_PRIORITY, Claim, Rank
from hostd.core.ledger import Ledger
from hostd.daemon.services.table import load_key, start_key
from hostd.planner.waiter import Load, Start, Waiter
from hostd.servers.record import Record
from hostd.servers.server import ServiceError
from hostd.servers.service import Service
from hostd.servers.sizes import awake_size, free_to_start, with_launch, with_limits, with_model

_SHARE_STEPS = 1000
_NO_SIZE = "hostd cannot tell how much memory it takes; set memory or model for it in the config"

Estimator = Callable[[Ledger], int | None]  # what the service's model takes, if its files have been read


def waiter_for(growth: Start | Load, now: float) -> Waiter:
    key = (start_key if isinstance(growth, Start) else load_key)(growth.service)
    return Waiter(key, growth.service, Claim(), Rank(HIGHEST_PRIORITY, now), obeys_pause=False, growth=growth)


def with_command(service: Service, command: tuple[str, ...]) -> Record:
    """Its command line may give its share and its model, before it has ever been seen."""
    config, launch = service.config, service.adapter.launch_in(command)
    assert config
    digest = hashlib.sha256(repr((command, config.env, config.memory)).encode()).hexdigest()
    record = with_model(with_launch(service.record, digest), launch.model or service.record.model)
    says_its_limits = launch.share or launch.limit_bytes or launch.kv_cache_bytes or launch.lacks_share
    return with_limits(record, launch) if says_its_limits else record


def share_for(service: Service, estimate: Estimator, ledger: Ledger) -> float | None:
    """Return what its command's `{{share}}` stands for, which no measurement changes."""
    if not (service.config and service.config.mentions(SHARE)):
        return None
    size_bytes = service.config.memory or estimate(ledger)
    if not size_bytes:
        raise ServiceError(_NO_SIZE)
    return math.ceil(_SHARE_STEPS * size_bytes / service.homes(ledger.pools)[0].total_bytes) / _SHARE_STEPS


def with_share(service: Service, estimate: Estimator, ledger: Ledger) -> Record:
    return replace(service.record, share=share_for(service, estimate, ledger) or service.record.share)


def sized_start(service: Service, estimate: Estimator, ledger: Ledger, *, is_down: bool) -> Start:
    name, home = service.name, service.homes(ledger.pools)[0].name
    size = awake_size(service, service.record.rest, ledger.pools)
    is_unmeasured_kv = service.record.kv_cache_bytes and not service.record.most_held
    if (size is None or is_unmeasured_kv) and (model_bytes := estimate(ledger)):
        size = Counter({home: model_bytes}) | (size or Counter())
    if not is_down:
        return Start(name, size or Counter())
    if must_be_free := free_to_start(service, ledger.pools):
        size = must_be_free | (size or Counter())
    if size is not None:
        return Start(name, size)
    if not service.is_on_demand:
        raise ServiceError(_NO_SIZE)
    return Start(name, Counter(), unknown_in=home)
