"""One llama-swap model, as one entry of `services`."""

import re
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from os.path import lexists
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from hostd._validation import in_one_line, problems
from hostd.config import Config
from hostd.config.services import GENERIC, PORT, ServiceConfig
from hostd.servers.adapters import adapters
from hostd.servers.entries import completed, mistakes_in_services, with_completed_services
from hostd.setup.llama_swap.ports import is_usual_proxy, local_port, with_picked_port
from hostd.setup.llama_swap.source import SwapConfig, SwapModel
from hostd.setup.llama_swap.text import Macros

_PID = "\N{OBJECT REPLACEMENT CHARACTER}"  # stands for ${PID}, which hostd has no blank for
_SHORTEST_TIMEOUT_S = 15  # llama-swap raises a shorter one to this
_RELATIVE_PATH = re.compile(r"\.\.?/.*|[^/~\s-][^:=\s]*\.gguf")

_Value = TypeVar("_Value")


@dataclass
class Surroundings:
    """What the models of one file share."""

    source: SwapConfig
    folder: Path
    environment: Mapping[str, str]
    names: dict[str, str]  # the model that has each name or alias
    ports: dict[int, str] = field(default_factory=dict)  # the model that has each fixed port


class Entry:
    """Converts as it is made, and raises ValueError for a model that hostd could not run."""

    def __init__(self, name: str, given: object, around: Surroundings) -> None:
        self._name, self._around = name, around
        self.settings: dict[str, Any] = {}
        self.notes: list[str] = []
        try:
            self._model = SwapModel.model_validate(given or {})
            reserved: dict[str, object] = {"PORT": PORT, "MODEL_ID": name, "PID": _PID}
            self._macros = Macros(ChainMap(reserved, self._model.macros, around.source.macros), around.environment)
            self._convert()
        except ValidationError as error:
            raise ValueError(in_one_line(problems(error))) from None

    def _convert(self) -> None:
        self._take_commands()
        self._take_environment()
        self._take_folder()
        self._take_address()
        self._take_health()
        self._take_lifetime()
        self._take_names()
        self._note_the_rest()
        config = Config.model_validate({"services": {self._name: self.settings}})
        if mistakes := [(key[2:], what) for key, what in mistakes_in_services(with_completed_services(config))]:
            raise ValueError(in_one_line(mistakes))
        self._around.names.update(dict.fromkeys(self.settings.get("aliases", ()), self._name))
        if port := local_port(self._service.url):
            self._around.ports[port] = self._name

    @property
    def _service(self) -> ServiceConfig:
        return completed(ServiceConfig.model_validate(self.settings))

    def _take_commands(self) -> None:
        command = _read("cmd", self._macros.words, self._model.cmd)
        if not command:
            raise ValueError("cmd: is empty, or all comment; give the command that starts the server")
        if _mentions(command, _PID):
            raise ValueError("cmd: uses ${PID}, which only cmdStop may; take it out")
        self.settings["command"] = command
        stop_command = _read("cmdStop", self._macros.words, self._model.cmd_stop)
        if _mentions(stop_command, _PID):
            self.notes.append("left out cmdStop, since hostd has no ${PID}; it signals the command's processes itself")
        elif stop_command:
            self.settings["stop_command"] = stop_command

    def _take_environment(self) -> None:
        for number, line in enumerate(self._model.env, start=1):
            filled = _read("env", lambda text: self._macros.fill(text, keeps_unknown=True), line)
            variable, has_value, value = filled.partition("=")
            if variable and has_value:
                self.settings.setdefault("env", {})[variable] = value.replace(_PID, "${PID}")
            else:
                self.notes.append(f"left out item {number} of env, which is not NAME=value")

    def _take_folder(self) -> None:
        """llama-swap runs a command in its own working folder, which as a rule holds its config."""
        relative = [word for word in self.settings["command"] if _RELATIVE_PATH.fullmatch(word)]
        if any(lexists(self._around.folder / word) for word in relative):
            self.settings["cwd"] = str(self._around.folder)
        elif relative:
            self.notes.append(f"hostd looks for {relative[0]} in your home folder; add cwd if it is elsewhere")

    def _take_address(self) -> None:
        proxy, around = self._text("proxy", self._model.proxy), self._around
        if proxy and not is_usual_proxy(proxy):
            # A URL cannot hold the blank, so the port is fixed here, and hostd fills the command's blank from it.
            position = list(around.source.models).index(self._name)
            self.settings["url"] = proxy.replace(PORT, str(around.source.start_port + position))
        port = local_port(self._service.url)
        if port is None or port not in around.ports:
            return
        command = with_picked_port(self.settings["command"], port)
        url = self.settings.pop("url", f"http://localhost:{port}")
        if not (_mentions(command, PORT) and is_usual_proxy(url.replace(f":{port}", f":{PORT}"))):
            raise ValueError(
                f"has port {port}, as {around.ports[port]} does, and hostd may run both at once; "
                "give it another, or write ${PORT} in cmd and proxy"
            )
        self.settings["command"] = command
        if stop_command := self.settings.get("stop_command"):
            own_port = re.compile(rf"(?<![\w.-]){port}(?![\w.-])")
            self.settings["stop_command"] = [own_port.sub(PORT, word) for word in stop_command]
        self.notes.append(f"hostd picks its port, since {around.ports[port]} has {port} too and both may run at once")

    def _take_health(self) -> None:
        route, kind = self._text("checkEndpoint", self._model.check_endpoint), self._service.kind
        if route in ("", "/health"):
            return
        if kind != GENERIC:
            self.notes.append(f"left out checkEndpoint, since hostd knows how to ask {kind}")
        elif route == "none":
            self.notes.append(
                "left out 'checkEndpoint: none', since hostd always waits for an answer; "
                "unless /health or /v1/models gives one, set health to a route that does"
            )
        else:
            self.settings["health"] = "/" + route.removeprefix("/")

    def _take_lifetime(self) -> None:
        source = self._around.source
        ttl_s = self._seconds("ttl", self._model.ttl)
        if ttl_s == -1:
            ttl_s = self._seconds("globalTTL", source.global_ttl)
        if ttl_s < 0:
            raise ValueError("ttl: is negative; give seconds, or 0 for no limit")
        if not self._stays_loaded(ttl_s):
            self.settings["on_demand"] = True
        if ttl_s:
            self.settings["unload_after"] = _duration(ttl_s)
        if {self._name, *self._model.aliases} & {each.strip() for each in source.hooks.on_startup.preload}:
            self.settings["autostart"] = True
        if source.health_check_timeout:
            timeout_s = self._seconds("healthCheckTimeout", source.health_check_timeout)
            self.settings["start_timeout"] = _duration(max(timeout_s, _SHORTEST_TIMEOUT_S))

    def _stays_loaded(self, ttl_s: int) -> bool:
        """A service without `on_demand` is never released, and starts only if hostd can tell its size."""
        group, service = self._around.source.group_of(self._name), self._service
        if not group.persistent:
            return False
        if ttl_s or (group.swap and len(group.members) > 1):
            why = "its ttl needs" if ttl_s else "swapping within its group needs"
            self.notes.append(f"left out persistent, since {why} on_demand; hostd may release it for any other model")
        elif service.kind == GENERIC or not adapters()[service.kind].launch_in(service.command or ()).model:
            self.notes.append("left out persistent, since its size is unknown; set memory, and remove on_demand")
        else:
            return True
        return False

    def _take_names(self) -> None:
        for alias in dict.fromkeys(self._text("aliases", each) for each in self._model.aliases):
            if (owner := self._around.names.get(alias)) is None:
                self.settings.setdefault("aliases", []).append(alias)
            elif owner != self._name:
                self.notes.append(f"left out the alias {alias}, which names {owner} too")
        if served_as := self._text("useModelName", self._model.use_model_name):
            self.settings["served_as"] = served_as

    def _note_the_rest(self) -> None:
        model = self._model
        if model.unlisted:
            self.notes.append("left out unlisted, since hostd lists every model that its gateway serves")
        if model.filters:
            self.notes.append("left out filters, since hostd changes no parameter of a request; set them in command")
        if isinstance(by_name := model.filters.get("setParamsByID"), dict):
            names = (str(each).replace("${MODEL_ID}", self._name) for each in by_name)
            if lost := [each for each in names if each not in (self._name, *model.aliases)]:
                self.notes.append(f"left out the names {', '.join(lost)}, which differ only by their filters")
        if model.unread_keys:
            self.notes.append(f"left out {', '.join(model.unread_keys)}, which a service has no setting for")
        if variables := sorted(self._macros.variables_used):
            self.notes.append(f"wrote in the value of {', '.join(variables)} from this environment")

    def _text(self, key: str, text: str) -> str:
        return _read(key, self._macros.fill, text).strip()

    def _seconds(self, key: str, text: str) -> int:
        if not re.fullmatch(r"-?\d{1,9}", seconds := self._text(key, text)):
            raise ValueError(f"{key}: should be a whole number of seconds, such as 300")
        return int(seconds)


def _read(key: str, read: Callable[[str], _Value], text: str) -> _Value:
    try:
        return read(text)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def _mentions(words: Collection[str], blank: str) -> bool:
    return any(blank in word for word in words)


def _duration(seconds: int) -> str:
    unit_s, unit = next(each for each in ((3600, "h"), (60, "m"), (1, "s")) if seconds % each[0] == 0)
    return f"{seconds // unit_s}{unit}"
