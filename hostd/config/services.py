"""The config's `services`."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hostd._validation import ANY_CASE, ContainerName, Duration, Model, Size, Text
from hostd.config.addresses import Listen, Url

_HOURS = re.compile(r"(\d\d?):([0-5]\d)\s*[-\N{EN DASH}]\s*(\d\d?):([0-5]\d)")


def _unit_name(name: str) -> str:
    if not re.fullmatch(r"[\w:@\\][\w:@.\\-]*", name):
        raise ValueError("is not a unit's name; see 'systemctl list-unit-files'")
    return name


def _words(command: object) -> object:
    if isinstance(command, str):
        raise ValueError("should be a list of words, such as [vllm, serve, my-model]; no shell reads it")
    return command


def _full_path(path: str) -> str:
    if not Path(path).expanduser().is_absolute():
        raise ValueError("should start with / or ~, since the daemon runs in no folder of yours")
    return str(Path(path).expanduser())


def _seconds_of_day(hours: object) -> tuple[int, int]:
    match = _HOURS.fullmatch(str(hours).strip())
    minutes = [int(match[part]) * 60 + int(match[part + 1]) for part in (1, 3)] if match else []
    if not minutes or max(minutes) > 24 * 60 or minutes[0] == minutes[1]:
        raise ValueError(f"{hours!r} is not a span of the day; write it like 23:00-06:30")
    return minutes[0] * 60, minutes[1] * 60


_FullPath = Annotated[Text, AfterValidator(_full_path)]
_Span = Annotated[tuple[int, int], BeforeValidator(_seconds_of_day)]


class LendConfig(Model):
    by: Annotated[Literal["stop", "sleep"], ANY_CASE]
    after_idle: Duration = 5 * 60
    linger: Duration = 2 * 60
    max_swaps: Annotated[int, Field(ge=0)] = 12
    hours: Annotated[
        tuple[_Span, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
    ] = ()


class ServiceConfig(Model):
    kind: Annotated[str, ANY_CASE]
    url: Url
    api_key_file: _FullPath | None = None
    api_key_env: str | None = None
    memory: Size | None = None
    start_peak: Size | None = None
    start_timeout: Duration | None = None
    model: Text | None = None

    container: ContainerName | None = None
    unit: Annotated[str, AfterValidator(_unit_name)] | None = None
    unit_scope: Annotated[Literal["system", "user"], ANY_CASE] = "system"
    command: Annotated[list[Text], BeforeValidator(_words), Field(min_length=1)] | None = None
    cwd: _FullPath | None = None
    env: dict[Text, Text] = Field(default_factory=dict)
    autostart: bool = False

    lend: LendConfig | None = None
    gateway: Listen = None
    gateway_token: bool = True
    max_wait: Duration = 5 * 60

    @property
    def is_managed(self) -> bool:
        return bool(self.container or self.unit or self.command)

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        how = "add container, unit or command"
        if self.command and (self.unit or self.container):
            raise ValueError("has command beside unit or container; keep the one that hostd should start it by")
        if (self.cwd or self.env) and not self.command:
            raise ValueError("has cwd or env, which are for a command; set them in the unit or container instead")
        if self.autostart and not self.is_managed:
            raise ValueError(f"has autostart, and no way to be started; {how}")
        if self.lend and self.lend.by == "stop" and not self.is_managed:
            raise ValueError(f"lends by stop, and has no way to be started again; {how}, or lend by sleep")
        if self.api_key_file and self.api_key_env:
            raise ValueError("has both api_key_file and api_key_env; keep one")
        url = urlsplit(self.url)
        if self.gateway and self.gateway.port == url.port and url.hostname in (self.gateway.host, "localhost"):
            raise ValueError("has its gateway on the server's own port; give the gateway another")
        return self
