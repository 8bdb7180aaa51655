"""Passing the daemon's events on to the API's listeners, in the API's shapes."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from hostd.api import views
from hostd.api.job_views import JobViews
from hostd.api.listeners import Listeners
from hostd.core.ledger import Ledger
from hostd.daemon.events import Events, Topic
from hostd.daemon.jobs.table import JobTable

_News = TypeVar("_News")


def relay(
    events: Events, listeners: Listeners, jobs: JobTable, job_views: JobViews, ledger: Callable[[], Ledger]
) -> None:
    def pass_on(topic: Topic[_News], event_type: str, view: Callable[[_News], Mapping[str, Any] | None]) -> None:
        def tell(news: _News) -> None:
            if listeners.are_there() and (data := view(news)):
                listeners.publish(event_type, data)

        topic.subscribe(tell)

    pass_on(events.job, "job", job_views.as_published)
    pass_on(
        events.outlook, "job", lambda key: job_views.as_published(jobs.get(key)) if key in jobs.unfinished else None
    )
    pass_on(events.lease, "lease", lambda lease: views.lease(lease, None))
    pass_on(events.lease_ended, "lease_ended", lambda lease: views.lease(lease, None))
    pass_on(events.service, "service", lambda service: views.service(service, ledger()))
    pass_on(events.swap, "swap", views.swap)
    pass_on(events.guard, "guard", lambda action: action)
    events.round.subscribe(lambda _: listeners.stirred.set())
