"""What hostd does to a service in each phase. A step ends with an event, and may be cancelled or repeated."""

import asyncio
from collections.abc import Awaitable, Callable

from hostd.core.services import GOING, IN_QUEUE, Event, Phase
from hostd.daemon.services.means import Means
from hostd.daemon.services.recovering import Recovering
from hostd.daemon.services.releasing import Releasing
from hostd.daemon.services.starting import Starting


class Steps:
    def __init__(self, means: Means) -> None:
        releasing, self.starting = Releasing(means), Starting(means)
        self.recovering = Recovering(means, self.starting)
        self._by_phase: dict[Phase, Callable[[], Awaitable[Event]]] = {
            Phase.UNLOADING: releasing.unload,
            Phase.DROPPING_MODEL: releasing.drop_model,
            Phase.YIELDING: releasing.drain_to_leave,
            Phase.CHECKING_LOAN: releasing.check_loan,
            Phase.DRAINING_TO_SLEEP: releasing.drain_to_sleep,
            Phase.DRAINING_TO_STOP: releasing.drain_to_stop,
            Phase.KILLING: releasing.kill,
            Phase.DRAINING_TO_RESTART: releasing.drain_to_restart,
            **dict.fromkeys(GOING, releasing.release),
            Phase.UNDOING: releasing.finish_release,
            **dict.fromkeys(IN_QUEUE, self.starting.await_turn),
            Phase.STARTING: self.starting.start,
            Phase.CLEARING: self.recovering.clear_away,
            Phase.HALTING: self.recovering.halt,
            Phase.BACKING_OFF: self.starting.back_off,
        }

    def take(self, phase: Phase) -> Awaitable[Event]:
        """Raises ServiceError if the step fails. A phase that has no step lasts until an event from outside."""
        return self._by_phase.get(phase, asyncio.Future)()
