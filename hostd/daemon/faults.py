"""Keeping an error within the part of the daemon that met it.

A part that fails is logged once, shown in the status until it recovers, and tried again: in the next round if it takes
a turn in each, and after a growing pause if it is a task. A part's name completes the sentence "... failed".
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import Context
from typing import Any, NamedTuple, TypeVar

from hostd.core.clock import Clock
from hostd.errors import HostdError
from hostd.machine import shortages

_log = logging.getLogger(__name__)

_FIRST_GAP_S, _LONGEST_GAP_S = 0.1, 30.0
_PROVEN_AFTER_S = 5.0  # a task that has run again for this long has recovered
_SHOWN_S = 120.0  # for a part that may never run again, and so cannot recover
_QUIET_S = 3600.0  # a part that fails on and off is logged again only after this long without a failure

Duty = Callable[[], Coroutine[Any, Any, object]]
_Result = TypeVar("_Result")


class _Fault(NamedTuple):
    cause: str
    at: float
    shown_until: float


class Faults:
    """The parts that have failed lately. `contain` and `note` may be used from any thread."""

    def __init__(self, clock: Clock = time) -> None:
        self._clock = clock
        self._by_part: dict[str, _Fault] = {}

    def warnings(self) -> list[str]:
        now = self._clock.monotonic()
        return [f"{part} failed: {each.cause}" for part, each in self._by_part.copy().items() if now < each.shown_until]

    def note(self, part: str, error: BaseException, shown_s: float = _SHOWN_S, *, is_expected: bool = False) -> None:
        """An error that is expected is no bug of hostd's, and is logged with no traceback."""
        now = self._clock.monotonic()
        recent = {name: each for name, each in self._by_part.copy().items() if now - each.at < _QUIET_S}
        if part not in recent:
            _log.error(
                "%s failed: %s", part, cause_of(error), exc_info=None if is_expected or is_shortage(error) else error
            )
        self._by_part = recent | {part: _Fault(cause_of(error), now, now + shown_s)}

    @contextmanager
    def contain(self, part: str) -> Iterator[None]:
        """An error ends the block, and nothing else."""
        try:
            yield
        except Exception as error:
            self.note(part, error)
        else:
            self.note_recovery(part)

    def note_recovery(self, part: str) -> None:
        if fault := self._by_part.get(part):
            self._by_part[part] = fault._replace(shown_until=0)

    async def keep_trying(self, part: str, work: Callable[[], Awaitable[_Result]]) -> _Result:
        """Do `work`, and begin it again after each error."""
        gap_s, task = _FIRST_GAP_S, asyncio.current_task()
        assert task
        while True:
            began = self._clock.monotonic()
            try:
                return await work()
            except Exception as error:
                gap_s = _FIRST_GAP_S if self._clock.monotonic() - began > _LONGEST_GAP_S else gap_s
                self.note(part, error, gap_s + _PROVEN_AFTER_S)
            if task.cancelling():  # the error came from its clean-up, and took the cancellation's place
                raise asyncio.CancelledError
            await asyncio.sleep(gap_s)
            gap_s = min(2 * gap_s, _LONGEST_GAP_S)

    async def keep_running(self, part: str, duty: Duty) -> None:
        """Each run gets a task, since before Python 3.13 a failed TaskGroup leaves its own marked as cancelling."""
        await self.keep_trying(part, lambda: asyncio.create_task(duty(), name=part))

    def note_stray(self, _loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """The loop's exception handler: for callbacks, `accept`, and tasks that nobody awaits."""
        task = context.get("future")
        part = task.get_name() if isinstance(task, asyncio.Task) else "a callback of the event loop"
        error = context.get("exception") or RuntimeError(context["message"])
        self.note("accepting a connection" if "socket" in context else part, error)


class Tasks(asyncio.TaskGroup):
    """A task group in which a task's error ends only that task. Its result is then None."""

    def __init__(self, faults: Faults) -> None:
        super().__init__()
        self._faults = faults

    def create_task(  # type: ignore[override]
        self, coro: Coroutine[Any, Any, Any], *, name: str | None = None, context: Context | None = None
    ) -> asyncio.Task[Any]:
        async def contained() -> Any:
            with self._faults.contain(name or "a task"):
                return await coro

        task = super().create_task(contained(), name=name, context=context)
        task.add_done_callback(lambda _: coro.close())  # it may be cancelled before it has begun
        return task


def is_shortage(error: BaseException) -> bool:
    return shortages.is_shortage(_first(error))


def cause_of(error: BaseException) -> str:
    error = _first(error)
    if isinstance(error, HostdError | OSError):
        return str(error)
    return f"hostd hit a bug ({type(error).__name__}); its log has the details"  # the text may quote a secret


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
