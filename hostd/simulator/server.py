"""A scenario's service, as the day goes by."""

from bisect import bisect_right
from collections import Counter
from math import ceil, inf

from hostd.core.claims import HIGHEST_PRIORITY, HOST, Amounts, Claim, Rank
from hostd.core.units import GIB
from hostd.planner.clock import DAY_S
from hostd.planner.forecast.demand import learn_demand
from hostd.planner.lenders import Lender, LenderState
from hostd.planner.snapshot import ServiceStanding
from hostd.planner.waiter import Start, Waiter
from hostd.simulator.scenario import Service


class Server:
    def __init__(self, service: Service, horizon_s: float) -> None:
        self.name = service.name
        self.sleeps: list[tuple[float, float]] = []
        self._service = service
        self._requests = sorted([*service.history_s, *service.requests_s])
        self._awake_bytes, self._asleep_bytes = round(service.memory_gib * GIB), round(service.asleep_gib * GIB)
        self._horizon_s = horizon_s
        self._swapped_at: list[float] = []
        self._ready_at = -inf
        self._asleep_at: float | None = None
        self._is_recalled = False
        history_s = [at for at in service.history_s if at < 0]
        self._demand = learn_demand(history_s, watched_since=-ceil(-min(history_s, default=0) / DAY_S) * DAY_S, now=0)

    @property
    def used(self) -> Amounts:
        return Counter({HOST: self._awake_bytes if self._asleep_at is None else self._asleep_bytes})

    @property
    def standing(self) -> ServiceStanding:
        return ServiceStanding(held=self.used, is_released=self._asleep_at is not None)

    def start(self, now: float) -> Waiter:
        """Return its place in the queue, for when it is wanted. No job's id can be this key."""
        growth = Start(self.name, Counter({HOST: self._awake_bytes}))
        return Waiter(f"\0{self.name}", self.name, Claim(), Rank(HIGHEST_PRIORITY, now), growth=growth)

    def lender(self, now: float) -> Lender:
        """Return what the daemon would know of it: no request that is still to come."""
        so_far = bisect_right(self._requests, now)
        last_request_at = self._requests[so_far - 1] if so_far else -inf
        if self._asleep_at is None:
            state = LenderState.BUSY if now < self._ready_at else LenderState.IDLE
        else:
            is_wanted = self._is_recalled or last_request_at >= self._asleep_at
            state = LenderState.WANTED if is_wanted else LenderState.LENT
        return Lender(
            self.name,
            Counter({HOST: self._awake_bytes - self._asleep_bytes}),
            state,
            idle_since=max(last_request_at, self._ready_at),
            wake_s=self._service.wake_s,
            swap_limit=self._service.max_sleeps,
            swapped_at=tuple(self._swapped_at),
            demand=self._demand,
        )

    def next_event_at(self, now: float) -> float:
        """The end of a wake, or the first request to find it asleep."""
        if self._asleep_at is None:
            at = self._ready_at
        else:
            first = bisect_right(self._requests, self._asleep_at)
            at = self._requests[first] if first < len(self._requests) else inf
        return at if at > now else inf

    def sleep(self, now: float) -> None:
        self._asleep_at = now
        self._swapped_at.append(max(now, self._horizon_s - DAY_S))  # a scenario's limit is for its whole length

    def recall(self) -> None:
        self._is_recalled = True

    def wake(self, now: float) -> None:
        if self._asleep_at is not None:
            self.sleeps.append((self._asleep_at, now))
            self._asleep_at, self._ready_at, self._is_recalled = None, now + self._service.wake_s, False
