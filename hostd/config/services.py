"""The config's `services`."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hostd._validation import ANY_CASE, ContainerName, Duration, Model, Name, Size, Text
from hostd.config.addresses import Listen, Url

GENERIC = "generic"
PORT, SHARE = "{{port}}", "{{share}}"
LAUNCHERS = "container, unit or command, or else compose or start_command"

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


def _route(path: str) -> str:
    if not re.fullmatch(r"/[!-~]*", path):
        raise ValueError("should be a path on the server, such as /health")
    return path


def _without_spaces_in_blanks(text: str) -> str:
    return re.sub(r"\{\{ *(port|share) *\}\}", r"{{\1}}", text)


def _seconds_of_day(hours: object) -> tuple[int, int]:
    match = _HOURS.fullmatch(str(hours).strip())
    minutes = [int(match[part]) * 60 + int(match[part + 1]) for part in (1, 3)] if match else []
    if not minutes or max(minutes) > 24 * 60 or minutes[0] == minutes[1]:
        raise ValueError(f"{hours!r} is not a span of the day; write it like 23:00-06:30")
    return minutes[0] * 60, minutes[1] * 60


_FullPath = Annotated[Text, AfterValidator(_full_path)]
_Span = Annotated[tuple[int, int], BeforeValidator(_seconds_of_day)]
_Word = Annotated[Text, AfterValidator(_without_spaces_in_blanks)]
_Command = Annotated[list[_Word], BeforeValidator(_words), Field(min_length=1)]
_ONE_OR_MANY = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)


class LendConfig(Model):
    by: Annotated[Literal["stop", "sleep"], ANY_CASE] = "stop"
    after_idle: Duration = 5 * 60
    linger: Duration = 2 * 60
    max_swaps: Annotated[int, Field(ge=0)] = 12
    hours: Annotated[tuple[_Span, ...], _ONE_OR_MANY] = ()


class ComposeConfig(Model):
    file: Annotated[tuple[_FullPath, ...], _ONE_OR_MANY, Field(min_length=1)]
    service: ContainerName
    project: ContainerName | None = None


class ServiceConfig(Model):
    """`servers/entries.py` fills in the kind and the URL of an entry that leaves them to its command."""

    kind: Annotated[str, ANY_CASE] = GENERIC
    url: Url | None = None  # None when hostd picks the port
    health: Annotated[str, AfterValidator(_route)] | None = None
    api_key_file: _FullPath | None = None
    api_key_env: str | None = None
    memory: Size | None = None
    start_peak: Size | None = None
    start_timeout: Duration | None = None
    model: Text | None = None

    container: ContainerName | None = None
    unit: Annotated[str, AfterValidator(_unit_name)] | None = None
    unit_scope: Annotated[Literal["system", "user"], ANY_CASE] = "system"
    command: _Command | None = None
    start_command: _Command | None = None
    stop_command: _Command | None = None
    compose: ComposeConfig | None = None
    cwd: _FullPath | None = None
    env: dict[Text, _Word] = Field(default_factory=dict)
    autostart: bool = False
    guard: bool = False
    drain_timeout: Duration = 10 * 60

    on_demand: bool = False
    unload_after: Annotated[Duration, Field(gt=0)] | None = None
    lend: LendConfig | None = None

    in_gateway: bool = True
    aliases: Annotated[tuple[Name, ...], _ONE_OR_MANY] = ()
    served_as: Name | None = None
    gateway: Listen = None
    gateway_token: bool = True
    max_wait: Duration = 5 * 60

    @property
    def is_managed(self) -> bool:
        return bool(self.container or self.unit or self.compose or self.own_command)

    @property
    def own_command(self) -> tuple[str, ...]:
        """The command that hostd runs to start it, of either kind."""
        return tuple(self.command or self.start_command or ())

    @property
    def loan_terms(self) -> LendConfig | None:
        """None for a service that is never released. One on demand is always released by a stop."""
        return (self.lend or LendConfig()).model_copy(update={"by": "stop"}) if self.on_demand else self.lend

    def mentions(self, blank: str) -> bool:
        return any(blank in word for word in (*self.own_command, *self.env.values()))

    @model_validator(mode="after")
    def _has_one_way_to_start(self) -> Self:
        if len(ways := [key for key in ("command", "start_command", "compose", "unit") if getattr(self, key)]) > 1:
            raise ValueError(f"has {ways[0]} beside {ways[1]}; keep the one that hostd should start it by")
        if (self.cwd or self.env) and not self.own_command:
            raise ValueError("has cwd or env, which are for a command; set them in the unit or container instead")
        if self.stop_command and not self.own_command:
            raise ValueError("has stop_command, and no command that it would stop; add command or start_command")
        if self.start_command and not self.stop_command:
            raise ValueError("has start_command and no stop_command; add one, or use command if it stays running")
        return self

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        how = f"add {LAUNCHERS}"
        if (self.autostart or self.on_demand) and not self.is_managed:
            raise ValueError(f"has {'on_demand' if self.on_demand else 'autostart'}, and no way to be started; {how}")
        if self.unload_after and not self.on_demand:
            raise ValueError("has unload_after, which is for a service that a request starts; add 'on_demand: true'")
        if self.lend and "by" not in self.lend.model_fields_set and not self.on_demand:
            raise ValueError("does not say how it lends; add 'by: stop' or 'by: sleep' under lend")
        if self.lend and self.lend.by == "stop" and not self.is_managed:
            raise ValueError(f"lends by stop, and has no way to be started again; {how}, or lend by sleep")
        if self.api_key_file and self.api_key_env:
            raise ValueError("has both api_key_file and api_key_env; keep one")
        return self
