"""The config's `presets` and `schedules`."""

import re
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from hostd._validation import ANY_CASE, Duration, Model, Name
from hostd.config.cron import CronLine, parse_cron
from hostd.config.parameters import ParameterConfig


def _parameter_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise ValueError("is not a parameter's name; use small letters, digits and _, and begin with a letter")
    return name


def _zone(name: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; write it like Europe/Berlin or UTC") from None


class PresetConfig(BaseModel):
    """Its other keys are a job request with placeholders. Only the job's kind can check those."""

    model_config = ConfigDict(frozen=True, extra="allow")

    kind: Annotated[str, ANY_CASE]
    description: str | None = None
    params: Annotated[
        dict[Annotated[str, AfterValidator(_parameter_name)], ParameterConfig],
        BeforeValidator(lambda params: params or {}),
    ] = Field(default_factory=dict)
    _folder: Path

    def model_post_init(self, context: Any, /) -> None:
        self._folder = context["folder"] if context else Path.home()

    @property
    def folder(self) -> Path:
        """Where its relative paths start: the folder of the file that it was read from."""
        return self._folder

    @property
    def job(self) -> dict[str, Any]:
        return {key: value for key, value in (self.model_extra or {}).items() if value is not None}


class ScheduleConfig(Model):
    preset: Name
    cron: Annotated[CronLine, PlainValidator(parse_cron)]
    params: dict[str, Any] = Field(default_factory=dict)
    timezone: Annotated[ZoneInfo, PlainValidator(_zone)] | None = None
    catch_up: Duration = 3600
