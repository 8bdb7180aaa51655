"""The config file. Every key is optional, and config.yaml describes each one."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hostd._validation import ANY_CASE, ContainerName, Duration, Model, Name, Size
from hostd._yaml_file import read_model
from hostd.core.units import GIB


class _Address(NamedTuple):
    host: str
    port: int


def _parse_listen(value: object) -> _Address | None:
    if str(value).lower() in ("off", "false", "no"):
        return None
    host, _, port = str(value).rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{value!r} is not an address; write HOST:PORT, such as 127.0.0.1:7411, or off")
    return _Address(host.strip("[]"), int(port))


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"{url!r} is not a URL; write it like http://127.0.0.1:8000")
    return url.rstrip("/").removesuffix("/v1")  # OpenAI clients' base URLs end in /v1, and get pasted here


def _check_empty(section: dict[str, Any]) -> dict[str, Any]:
    if section:
        raise ValueError("is not supported by this version of hostd; remove its entries")
    return section


_SlotCount = Annotated[int, Field(ge=0)]
_Reserved = Annotated[dict[str, Any], AfterValidator(_check_empty)]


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


class ServiceConfig(Model):
    kind: Annotated[Literal["vllm", "ollama", "llamacpp", "comfyui"], ANY_CASE]
    url: Annotated[str, AfterValidator(_check_url)]
    container: ContainerName | None = None
    memory: Size | None = None
    start_peak: Size | None = None
    start_timeout: Duration | None = None


class Config(Model):
    listen: Annotated[_Address | None, BeforeValidator(_parse_listen)] = _Address("127.0.0.1", 7411)
    memory: MemoryConfig = MemoryConfig()
    slots: SlotsConfig = SlotsConfig()
    ffmpeg: str = Field(default="ffmpeg", min_length=1)
    start_timeout: Duration = 20 * 60
    stop_timeout: Duration = 10
    services: dict[Name, ServiceConfig] = Field(default_factory=dict)
    presets: _Reserved = Field(default_factory=dict)
    schedules: _Reserved = Field(default_factory=dict)


def load_config(path: Path) -> Config:
    return read_model(path, Config)
