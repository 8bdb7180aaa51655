"""The config as setup will leave it. Settings change in place, so the owner's comments and layout stay."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from hostd.config import Config, load_config
from hostd.errors import HostdError
from hostd.setup.templates import config_text

Settings = dict[tuple[str, ...], object]  # values by their path of keys, of which only the last may be new


@dataclass(frozen=True)
class Draft:
    path: Path
    config: Config
    new_text: str | None = None  # None when the file exists

    @classmethod
    def of(cls, path: Path) -> Self:
        if path.exists():
            return cls(path, load_config(path))  # a unit that cannot start would only fail later, and more quietly
        text = config_text()
        return cls(path, Config.model_validate(yaml.safe_load(text)), text)

    def text_with(self, settings: Settings) -> str:
        try:
            text = self.new_text or self.path.read_bytes().decode()
        except UnicodeDecodeError:
            raise HostdError(f"cannot change {self.path}: it is not UTF-8 text; save it as UTF-8") from None
        for keys, value in settings.items():
            text = _with_setting(text, keys, json.dumps(value))  # JSON suits both kinds of file
        return text


def _with_setting(text: str, keys: tuple[str, ...], value: str) -> str:
    *parents, key = keys
    newline = "\r\n" if "\r\n" in text else "\n"
    section: Any = yaml.compose(text.replace("\t", " "), yaml.SafeLoader)
    for parent in parents:
        section = next(child for name, child in section.value if name.value == parent)
    if not isinstance(section, yaml.MappingNode):  # the file has no key yet
        return f"{text}{newline}{key}: {value}{newline}"
    for name, child in section.value:
        if name.value == key:
            return f"{text[: name.end_mark.index]}: {value}{text[child.end_mark.index :]}"
    if section.flow_style:
        at, entry = text.index("{", section.start_mark.index) + 1, f'"{key}": {value}{", " if section.value else ""}'
    else:
        first = section.value[0][0].start_mark
        at, entry = first.index, f"{key}: {value}{newline}{' ' * first.column}"
    return text[:at] + entry + text[at:]
