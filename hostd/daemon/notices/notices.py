"""The part that the daemon holds: it joins the events to every receiver's outbox."""

import asyncio
import socket
from collections.abc import Callable, Iterable

from hostd.config.notify import NotifyConfig
from hostd.core.clock import Clock
from hostd.daemon.admission.day_planner import DayPlanner
from hostd.daemon.events import Events
from hostd.daemon.faults import Duty, Faults
from hostd.daemon.jobs.table import JobTable
from hostd.daemon.notices.messages import Message, Notice, Subject
from hostd.daemon.notices.outages import Outages
from hostd.daemon.notices.outbox import Outbox
from hostd.daemon.notices.receivers import receivers_in
from hostd.daemon.notices.troubles import Troubles
from hostd.errors import ConflictError
from hostd.servers.service import Service
from hostd.store.database import Store


class Notices:
    """With no receiver in the config, it listens to nothing and runs nothing."""

    def __init__(
        self,
        config: NotifyConfig,
        events: Events,
        jobs: JobTable,
        day_planner: DayPlanner,
        services: Callable[[], Iterable[Service]],
        store: Store,
        faults: Faults,
        clock: Clock,
    ) -> None:
        self._clock = clock
        self._outboxes = [Outbox(receiver, store, faults, clock) for receiver in receivers_in(config)]
        if self._outboxes:
            troubles = Troubles(self._tell, jobs.unfinished, day_planner.booking_of, store)
            outages = Outages(self._tell, store, clock)
            events.job.subscribe(troubles.note_job)
            events.outlook.subscribe(troubles.note_outlook)
            events.guard.subscribe(troubles.note_guard)
            events.freeze.subscribe(troubles.note_freeze)
            events.round.subscribe(lambda _: outages.review(services()))

    def duties(self) -> dict[str, Duty]:
        """Return a task for the daemon to keep running for each receiver, by the task's name."""
        return {f"the outbox of {outbox.receiver.name}": outbox.run for outbox in self._outboxes}

    async def send_test(self) -> dict[str, str | None]:
        """Send to every receiver now. Return what went wrong with each, if anything did, by its name."""
        if not self._outboxes:
            raise ConflictError("there is nobody to notify; set notify.urls in the config, and run 'hostd reload'")
        message = Message(f"hostd on {socket.gethostname()}: a test", "Notices from hostd will arrive here.")
        problems = await asyncio.gather(*(outbox.send(message) for outbox in self._outboxes))
        return {outbox.receiver.name: problem for outbox, problem in zip(self._outboxes, problems, strict=True)}

    def _tell(self, subject: Subject, text: str) -> None:
        notice = Notice(subject, self._clock.time(), text)
        for outbox in self._outboxes:
            outbox.add(notice)
