"""A batch: independent units, and one assembly that follows them all. Each is a job of any kind."""

from typing import Annotated, Any

from pydantic import Field, PlainValidator, model_validator

from hostd._validation import Model
from hostd.jobs.command import Environment
from hostd.jobs.kind import AbsolutePath, JobRequest
from hostd.jobs.kinds import job_kinds

MOST_UNITS = 1000


def _as_its_kind(given: object) -> JobRequest:
    if not isinstance(given, dict):
        raise ValueError("should hold a job's keys, such as 'command: [python, part.py]'")
    kind = str(given.get("kind", "command")).strip().lower()
    *others, last = finite = [name for name, each in job_kinds().items() if not each.is_endless]
    if kind not in finite or given.get("attached"):
        raise ValueError(f"should be a job that the daemon runs to an end, whose kind is {', '.join(others)} or {last}")
    model: type[JobRequest] = job_kinds()[kind].request_model
    return model.model_validate(given | {"kind": kind}, strict=False)  # YAML's numbers are text


_Step = Annotated[JobRequest, PlainValidator(_as_its_kind, json_schema_input_type=dict[str, Any])]


class Batch(Model):
    cwd: AbsolutePath | None = None
    env: Environment | None = None  # for the commands among them
    shared: dict[str, Any] = Field(default_factory=dict)  # goes for each unit that does not say otherwise
    units: list[_Step] = Field(min_length=1, max_length=MOST_UNITS)
    assembly: _Step | None = None

    @model_validator(mode="before")
    @classmethod
    def _share_out(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and isinstance(given.get("units"), list)):
            return given

        def filled(step: object, shared: object) -> object:
            if not isinstance(step, dict):
                return step
            step = (shared if isinstance(shared, dict) else {}) | step
            inherited = ("cwd", "env") if str(step.get("kind", "command")).strip().lower() == "command" else ("cwd",)
            return {key: given[key] for key in inherited if given.get(key)} | step

        if len(given["units"]) > MOST_UNITS:
            raise ValueError(f"has over {MOST_UNITS} units; split it into several batches")
        units = [filled(unit, given.get("shared")) for unit in given["units"]]
        return given | {"units": units, "assembly": filled(given.get("assembly"), None)}
