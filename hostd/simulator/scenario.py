"""A day to simulate, and a schedule for it. Times are seconds from the day's start, and sizes are GiB."""

from collections import Counter
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from math import inf
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from hostd._validation import Model, Name
from hostd.core.claims import HOST
from hostd.planner.clock import DAY_S

MOST_JOBS = 2000
_ROUNDING_S = 1e-6

_Amount = Annotated[float, Field(ge=0, le=1e9)]
_Count = Annotated[int, Field(ge=0, le=1_000_000)]
_Time = Annotated[float, Field(ge=-1e10, le=1e10)]


def _not_the_pool(slot: str) -> str:
    if slot == HOST:
        raise ValueError("is what the memory is called; give the slot another name")
    return slot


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
    checkpoint_s: Annotated[float, Field(gt=0, le=1e9)] | None = None  # set if it is preemptible


class Scenario(Model):
    name: str | None = None
    horizon_s: Annotated[float, Field(gt=0, le=7 * DAY_S)] = DAY_S
    memory_gib: Annotated[float, Field(gt=0, le=1e9)]
    slots: dict[Annotated[Name, AfterValidator(_not_the_pool)], _Count] = Field(default_factory=dict)
    services: list[Service] = Field(default_factory=list)
    jobs: Annotated[list[Job], Field(max_length=MOST_JOBS)]
    reference: dict[str, Any] | None = None  # other schedules' scores, which nothing here reads

    @field_validator("services")
    @classmethod
    def _services_fit(cls, services: list[Service], others: ValidationInfo) -> list[Service]:
        _refuse_repeats("services", [service.name for service in services])
        if sum(service.memory_gib for service in services) > others.data.get("memory_gib", inf):
            raise ValueError("take more than memory_gib between them; raise it")
        return services

    @field_validator("jobs")
    @classmethod
    def _jobs_hold_together(cls, jobs: list[Job], others: ValidationInfo) -> list[Job]:
        _refuse_repeats("jobs", [job.id for job in jobs])
        parents = {job.id: job.after for job in jobs}
        for job in jobs:
            if unknown := [parent for parent in job.after if parent not in parents]:
                raise ValueError(f"has no job {unknown[0]!r}, which {job.id!r} comes after; correct the id")
            if unknown := [slot for slot in job.slots if slot not in others.data.get("slots", job.slots)]:
                raise ValueError(f"{job.id!r} claims {unknown[0]!r}, and the box has no such slot; add it to slots")
        try:
            TopologicalSorter(parents).prepare()
        except CycleError as error:
            raise ValueError(f"{error.args[1][0]!r} comes after itself, in a circle; remove one 'after'") from None
        return jobs

    def without_lending(self) -> Self:
        services = [service.model_copy(update={"max_sleeps": 0}) for service in self.services]
        return self.model_copy(update={"services": services})

    def due_s(self, job: Job) -> float:
        return min(job.deadline_s or self.horizon_s, self.horizon_s)


def _refuse_repeats(what: str, names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"has two {what} called {repeated[0]!r}; rename one")


@dataclass
class Schedule:
    starts: dict[str, float] = field(default_factory=dict)
    sleeps: dict[str, list[tuple[float, float]]] = field(default_factory=dict)  # falls asleep, begins to wake
    interrupted: dict[str, list[tuple[float, float]]] = field(default_factory=dict)  # `starts` has the run after these

    def left_s(self, job: Job) -> float:
        """What is left of a job after the checkpoints that its interrupted runs reached."""
        runs, step_s = self.interrupted.get(job.id, []), job.checkpoint_s or inf
        return max(0, job.duration_s - sum((end - start + _ROUNDING_S) // step_s * step_s for start, end in runs))
