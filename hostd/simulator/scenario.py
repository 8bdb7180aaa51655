"""A day to simulate, and a schedule for it. Times are seconds from the day's start, and sizes are GiB."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from hostd._validation import Model, Name
from hostd.planner.clock import DAY_S

MOST_JOBS = 2000

_Amount = Annotated[float, Field(ge=0, le=1e9)]
_Count = Annotated[int, Field(ge=0, le=1_000_000)]
_Time = Annotated[float, Field(ge=-1e10, le=1e10)]


class Service(Model):
    name: Name
    memory_gib: _Amount
    asleep_gib: _Amount = 0
    wake_s: _Amount = 0
    max_sleeps: _Count = 0
    history_s: list[_Time] = Field(default_factory=list)
    requests_s: list[_Time] = Field(default_factory=list)

    @model_validator(mode="after")
    def _frees_something(self) -> Self:
        if self.asleep_gib > self.memory_gib:
            raise ValueError("takes more memory asleep than awake; lower asleep_gib")
        return self


class Job(Model):
    id: Name
    kind: str = "command"
    arrival_s: _Amount = 0
    memory_gib: _Amount
    slots: dict[Name, _Count] = Field(default_factory=dict)
    priority: Annotated[int, Field(ge=1, le=10)] = 5
    deadline_s: _Time | None = None
    after: list[Name] = Field(default_factory=list)
    estimate_s: _Amount | None = None
    duration_s: _Amount


class Scenario(Model):
    name: str | None = None
    horizon_s: Annotated[float, Field(gt=0, le=7 * DAY_S)] = DAY_S
    memory_gib: Annotated[float, Field(gt=0, le=1e9)]
    slots: dict[Name, _Count] = Field(default_factory=dict)
    services: list[Service] = Field(default_factory=list)
    jobs: Annotated[list[Job], Field(max_length=MOST_JOBS)]
    reference: dict[str, Any] | None = None  # other schedules' scores, which nothing here reads

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        ids = Counter(job.id for job in self.jobs)
        for what, names in (("jobs", ids), ("services", Counter(service.name for service in self.services))):
            if repeated := [name for name, count in names.items() if count > 1]:
                raise ValueError(f"has two {what} called {repeated[0]!r}; rename one")
        for job in self.jobs:
            if unknown := [parent for parent in job.after if parent not in ids]:
                raise ValueError(f"has no job {unknown[0]!r}, which {job.id!r} comes after; correct the id")
            if unknown := [slot for slot in job.slots if slot not in self.slots]:
                raise ValueError(f"has no slot {unknown[0]!r}, which {job.id!r} claims; add it to slots")
        if sum(service.memory_gib for service in self.services) > self.memory_gib:
            raise ValueError("has services that take more than memory_gib; raise it")
        return self

    def without_lending(self) -> Self:
        services = [service.model_copy(update={"max_sleeps": 0}) for service in self.services]
        return self.model_copy(update={"services": services})

    def due_s(self, job: Job) -> float:
        return min(job.deadline_s or self.horizon_s, self.horizon_s)


@dataclass
class Schedule:
    starts: dict[str, float] = field(default_factory=dict)
    sleeps: dict[str, list[tuple[float, float]]] = field(default_factory=dict)  # falls asleep, begins to wake
