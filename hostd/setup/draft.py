"""The config as setup will leave it. Settings change in place, so the owner's comments and layout stay."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from hostd.config import Config
from hostd.daemon.config_file import read_config
from hostd.errors import HostdError
from hostd.setup.templates import config_text

Settings = dict[tuple[str, ...], object]  # values by their path of keys


@dataclass(frozen=True)
class Draft:
    path: Path
    config: Config
    new_text: str | None = None  # None when the file exists

    @classmethod
    def of(cls, path: Path) -> Self:
        if path.exists():
            return cls(path, read_config(path))  # a unit that cannot start would only fail later, and more quietly
        text = config_text()
        return cls(path, Config.model_validate(yaml.safe_load(text)), text)

    def text_with(self, settings: Settings) -> str:
        try:
            text = self.new_text or self.path.read_bytes().decode()
        except UnicodeDecodeError:
            raise HostdError(f"cannot change {self.path}: it is not UTF-8 text; save it as UTF-8") from None
        for keys, value in settings.items():
            text = _with_setting(text, keys, value)
        return text


def _with_setting(text: str, keys: tuple[str, ...], value: object) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    section: Any = yaml.compose(text.replace("\t", " "), yaml.SafeLoader)
    if not isinstance(section, yaml.MappingNode):  # the file has no key yet
        return text + newline + _as_block(keys, value, 0, newline) + newline
    while found := next(((name, child) for name, child in section.value if name.value == keys[0]), None):
        name, child = found
        if len(keys) == 1 or not isinstance(child, yaml.MappingNode):
            entry = (
                _as_flow(keys, value) if section.flow_style else _as_block(keys, value, name.start_mark.column, newline)
            )
            return text[: name.start_mark.index] + entry + text[child.end_mark.index :]
        section, keys = child, keys[1:]
    if section.flow_style:
        at, entry = text.index("{", section.start_mark.index) + 1, _as_flow(keys, value) + ", " * bool(section.value)
    else:
        first = section.value[0][0].start_mark
        at, entry = first.index, _as_block(keys, value, first.column, newline) + newline + " " * first.column
        if comment := re.search(r"\n\r?\n((?:#.*\n)+)\Z", text[:at]):  # it is about the first key, and stays with it
            at, entry = comment.start(1), entry + newline
    return text[:at] + entry + text[at:]


def _as_flow(keys: tuple[str, ...], value: object) -> str:
    """JSON suits both kinds of file."""
    inner = f"{{{_as_flow(keys[1:], value)}}}" if keys[1:] else json.dumps(value)
    return f"{json.dumps(keys[0])}: {inner}"


def _as_block(keys: tuple[str, ...], value: object, column: int, newline: str) -> str:
    deeper = column + 2
    inner = (
        newline + " " * deeper + _as_block(keys[1:], value, deeper, newline) if keys[1:] else f" {json.dumps(value)}"
    )
    return f"{keys[0]}:{inner}"
