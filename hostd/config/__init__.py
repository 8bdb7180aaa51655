"""The config file. Every key is optional, and config.yaml describes each one."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from hostd._validation import Duration, Model, Name, Problem, Size
from hostd._yaml_file import read_model
from hostd.config.addresses import Address, Listen
from hostd.config.limits import LimitsConfig
from hostd.config.notify import NotifyConfig
from hostd.config.presets import PresetConfig, ScheduleConfig
from hostd.config.services import ServiceConfig
from hostd.config.storage import StorageConfig
from hostd.core.units import GIB

GuardMode = Literal["on", "dry_run", "off"]
_SlotCount = Annotated[int, Field(ge=0)]


def _guard_mode(given: object) -> str:
    word = str(given).strip().lower().replace("-", "_").replace(" ", "_")
    return {"true": "on", "yes": "on", "false": "off", "no": "off"}.get(word, word)


class MemoryConfig(Model):
    floor: Size | None = None
    critical: Size | None = None

    def floor_bytes(self, total_bytes: int) -> int:
        return max(min(8 * GIB, total_bytes // 15), self.critical or 0) if self.floor is None else self.floor

    def critical_bytes(self, total_bytes: int) -> int:
        return min(GIB, self.floor_bytes(total_bytes)) if self.critical is None else self.critical

    @model_validator(mode="after")
    def _critical_is_below_floor(self) -> Self:
        if self.floor is not None and self.critical is not None and self.critical > self.floor:
            raise ValueError("critical is above floor; lower critical or raise floor")
        return self


class SlotsConfig(Model):
    gpu: _SlotCount = 2
    nvenc: _SlotCount = 3
    cpu_encode: Annotated[_SlotCount, Field(ge=1)] = 2  # the fallback must always be able to run


class Config(Model):
    listen: Listen = Address("127.0.0.1", 7411)
    memory: MemoryConfig = MemoryConfig()
    guard: Annotated[GuardMode, BeforeValidator(_guard_mode)] = "on"
    limits: LimitsConfig = LimitsConfig()
    slots: SlotsConfig = SlotsConfig()
    ffmpeg: str = Field(default="ffmpeg", min_length=1)
    start_timeout: Duration = 20 * 60
    stop_timeout: Duration = 10
    storage: StorageConfig = StorageConfig()
    gateway: Listen = None
    gateway_token: bool = True
    services: dict[Name, ServiceConfig] = Field(default_factory=dict)
    presets: dict[Name, PresetConfig] = Field(default_factory=dict)
    schedules: dict[Name, ScheduleConfig] = Field(default_factory=dict)
    notify: NotifyConfig = NotifyConfig()


def load_config(path: Path, check: Callable[[Config], Iterable[Problem]] | None = None) -> Config:
    """Read the file. Only `check` knows the kinds of server and of job."""
    return read_model(path, Config, check)
