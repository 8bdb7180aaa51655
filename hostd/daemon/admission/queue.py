"""The one queue, in which jobs, leases, and services' starts and loads all wait. It decides nothing itself."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple, Protocol

from hostd.core.claims import Grant
from hostd.core.reasons import CannotStart, Reason
from hostd.daemon.admission.refusals import refusal
from hostd.daemon.events import Events
from hostd.daemon.faults import Faults, cause_of
from hostd.planner.admit.plan import Plan
from hostd.planner.day_plan import DayPlan
from hostd.planner.line import Line
from hostd.planner.waiter import Waiter

REPLY_PATIENCE_S = 0.12
_FIRST_ASIDE_S, _LONGEST_ASIDE_S = 1.0, 60.0


class Claimant(Protocol):
    """Whoever put a waiter in the queue. It takes the waiter out once it has acted on the answer."""

    def admit(self, waiter: Waiter, grant: Grant) -> None: ...

    def refuse(self, waiter: Waiter, reason: Reason) -> None: ...


class _Entry(NamedTuple):
    waiter: Waiter
    claimant: Claimant


class _Aside(NamedTuple):
    until: float  # by the loop's clock
    for_s: float


class Queue:
    """A waiter joins the line only when a round begins, so it is decided on a reading that began after it arrived."""

    def __init__(self, events: Events, faults: Faults | None = None) -> None:
        self._events = events
        self._faults = faults or Faults()
        self._entries: OrderedDict[str, _Entry] = OrderedDict()  # those explained longest ago come first
        self._arrivals: dict[str, Waiter] = {}
        self._aside: dict[str, _Aside] = {}  # those that have met an error. They stay arrivals for a while.
        self._line = Line()
        self._leavers: dict[str, Waiter] = {}  # the line drops them and takes in `_changed` when it is next read,
        self._changed: dict[str, Waiter] = {}  # so that thousands of changes cost one pass
        self._reasons: dict[str, Reason] = {}
        self._is_woken = asyncio.Event()
        self._next_round_done = asyncio.Event()

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, waiter: Waiter, claimant: Claimant) -> None:
        """Add a waiter, or change the one with its key."""
        earlier = self._entries.get(waiter.key)
        if earlier and earlier.waiter == waiter:
            return
        self._aside.pop(waiter.key, None)
        if earlier and waiter.key not in self._arrivals:
            self._leavers.setdefault(waiter.key, earlier.waiter)
            self._changed[waiter.key] = waiter
        else:
            self._arrivals[waiter.key] = waiter
        self._entries[waiter.key] = _Entry(waiter, claimant)
        self._entries.move_to_end(waiter.key, last=False)
        self.wake()

    def detach_from(self, lease_id: str) -> None:
        """A claim from inside a lease that has ended is an ordinary one."""
        for waiter in self._unshared_waiters():
            if waiter.parent_id == lease_id:
                self.put(replace(waiter, parent_id=None), self._entries[waiter.key].claimant)

    def remove(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            self._reasons.pop(key, None)
            self._aside.pop(key, None)
            if not self._arrivals.pop(key, None):
                self._leavers.setdefault(key, entry.waiter)
                self._changed.pop(key, None)
            if entry.waiter.may_wait:  # room may have been kept for it
                self.wake()

    def set_aside(self, key: str, error: Exception) -> None:
        """Take a waiter that met an error out of the line, for longer each time. One that cannot wait is refused."""
        if key not in self._entries:
            return
        (waiter, claimant), earlier, reason = self._entries[key], self._aside.get(key), CannotStart(cause_of(error))
        if key not in self._arrivals:
            self._leavers.setdefault(key, waiter)
            self._changed.pop(key, None)
            self._arrivals[key] = waiter
        for_s = min(2 * earlier.for_s, _LONGEST_ASIDE_S) if earlier else _FIRST_ASIDE_S
        self._aside[key] = _Aside(asyncio.get_running_loop().time() + for_s, for_s)
        self.note_reason(key, reason)
        self.wake()
        if not waiter.may_wait or waiter.parent_id:
            with self._faults.contain(f"refusing {waiter.label}"):
                claimant.refuse(waiter, reason)

    def is_aside(self, key: str) -> bool:
        return key in self._aside and asyncio.get_running_loop().time() < self._aside[key].until

    async def turn(self, waiter: Waiter, on_grant: Callable[[Grant], None], wait_s: float | None = None) -> None:
        """Wait until `on_grant` has taken the grant. Raises NotAdmittedError after `wait_s`, or NeverFitsError."""
        caller, impatient = _Caller(self, on_grant), replace(waiter, may_wait=False)
        self.put(impatient if wait_s == 0 else waiter, caller)
        timer = asyncio.get_running_loop().call_later(wait_s, caller.ask_again, impatient) if wait_s else None
        try:
            if reason := await caller.answer:  # awaited directly, so that cancelling the task cancels it at once
                raise refusal(reason)
        finally:
            if timer:
                timer.cancel()
            self.remove(waiter.key)

    def waiter(self, key: str) -> Waiter | None:
        return self._entries[key].waiter if key in self._entries else None

    def reason(self, key: str) -> Reason | None:
        """Return the reason that was last published. Its figures may have drifted a little since."""
        return self._reasons.get(key)

    def note_reason(self, key: str, reason: Reason) -> None:
        earlier = self._reasons.get(key)
        if key in self._entries and (earlier is None or reason.is_news_after(earlier)):
            self._reasons[key] = reason
            self._events.outlook.publish(key)

    def next_to_explain(self, count: int) -> list[Waiter]:
        """Return some waiters, new ones first, and each of the rest in its turn."""
        waiters = [entry.waiter for entry in islice(self._entries.values(), count)]
        for waiter in waiters:
            self._entries.move_to_end(waiter.key)
        return waiters

    def line(self, day: DayPlan | None, now: float) -> Line:
        self._line = Line.of(self._current_line(), day and day.unless_expired(now), now)
        return self._line

    def caller_pids(self) -> list[int]:
        return [waiter.caller_pid for waiter in self._unshared_waiters() if waiter.caller_pid]

    @property
    def is_answer_due(self) -> bool:
        """Whether a lease, an attached job or an encode has had no answer yet, or a lease can wait no longer."""
        attended = (each for each in self._unshared_waiters() if not (each.is_unattended or each.growth))
        return any(each.key not in self._reasons or not (each.may_wait or each.is_job) for each in attended)

    def carry_out(self, plan: Plan) -> None:
        for key, decision in plan.decisions.items():
            waiter, claimant = self._entries[key]
            try:
                if isinstance(decision, Grant):
                    claimant.admit(waiter, decision)
                elif key in plan.refused:
                    claimant.refuse(waiter, decision)
                else:
                    self.note_reason(key, decision)
            except Exception as error:
                self._faults.note(f"answering {waiter.label}", error)
                self.set_aside(key, error)

    def wake(self) -> None:
        """Ask for a round, because something that bears on the queue has changed."""
        self._is_woken.set()

    async def until_woken(self, longest_s: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(longest_s):
                await self._is_woken.wait()

    async def next_round(self) -> None:
        """Wait for the end of a round that begins after this call."""
        self.wake()
        await self._next_round_done.wait()

    async def until_decided(
        self, then: Callable[[], Awaitable[None]] | None = None, patience_s: float = REPLY_PATIENCE_S
    ) -> None:
        """Wait for the next round, but by default never so long that a reply feels slow."""
        with suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                await self.next_round()
                if then:
                    await then()

    @contextmanager
    def round(self) -> Iterator[None]:
        """Cover one reading and the decisions on it."""
        self._is_woken.clear()
        if joining := [self._arrivals.pop(key) for key in list(self._arrivals) if not self.is_aside(key)]:
            self._line = self._current_line().adding(joining)
        done, self._next_round_done = self._next_round_done, asyncio.Event()
        yield
        done.set()
        self._events.round.publish(None)

    def _unshared_waiters(self) -> list[Waiter]:
        """Return all that have a caller or a parent, among others. Each of those is in a group of its own."""
        return [*self._current_line().heads, *self._arrivals.values()]

    def _current_line(self) -> Line:
        if self._leavers:
            self._line = self._line.without(self._leavers.values()).adding(self._changed.values())
            self._leavers, self._changed = {}, {}
        return self._line


@dataclass
class _Caller:
    queue: Queue
    on_grant: Callable[[Grant], None]
    answer: asyncio.Future[Reason | None] = field(default_factory=asyncio.Future)

    def ask_again(self, waiter: Waiter) -> None:
        if not self.answer.done():
            self.queue.put(waiter, self)

    def admit(self, waiter: Waiter, grant: Grant) -> None:
        self.queue.remove(waiter.key)
        if self.answer.done():  # the caller has just hung up
            return
        try:
            self.on_grant(grant)
        except Exception as error:
            self.answer.set_exception(error)
        else:
            self.answer.set_result(None)

    def refuse(self, waiter: Waiter, reason: Reason) -> None:
        self.queue.remove(waiter.key)
        if not self.answer.done():
            self.answer.set_result(reason)
