"""What the engine says of each container that has a process on the box. Each is asked about once."""

import asyncio
import time
from collections.abc import Callable, Mapping

from hostd.core.leases import ProcessId
from hostd.machine import procfs
from hostd.machine.containers import engine
from hostd.machine.containers.engine import Description

_LONGEST_GAP_S = 3600.0


class ContainerDirectory:
    def __init__(self, on_change: Callable[[], None] = lambda: None) -> None:
        self._on_change = on_change
        self._ask_at: dict[str, float] = {}
        self._asking: asyncio.Task[None] | None = None
        self.by_id: dict[str, Description | None] = {}  # None if its engine will not say. A new one is not here yet.

    def update(self, oldest: Mapping[str, ProcessId]) -> None:
        """Take in each container's oldest process, by the container's id."""
        self._ask_at = {key: at for key, at in self._ask_at.items() if key in oldest}
        self.by_id = {key: each for key, each in self.by_id.items() if key in oldest and _is_current(each)}
        unknown = (key for key in oldest if not self.by_id.get(key))
        due = {key: oldest[key] for key in unknown if self._ask_at.get(key, 0) <= time.monotonic()}
        if due and (self._asking is None or self._asking.done()):
            self._asking = asyncio.create_task(self._ask(due), name="containers")

    async def settled(self) -> None:
        if self._asking:
            await asyncio.wait([self._asking])

    async def close(self) -> None:
        if self._asking:
            self._asking.cancel()
        await self.settled()

    async def _ask(self, oldest: Mapping[str, ProcessId]) -> None:
        for key, process in sorted(oldest.items(), key=lambda each: -each[1].start_ticks):
            found = await engine.describe(key, engine.engine_of(process.pid))
            if found is None or found.container:  # else it is still being set up
                self.by_id[key] = found
                self._on_change()
            if not (found and found.container):
                self._ask_at[key] = time.monotonic() + min(procfs.age_s(process), _LONGEST_GAP_S)


def _is_current(description: Description | None) -> bool:
    return description is None or (description.container is not None and procfs.is_alive(description.container.init))
