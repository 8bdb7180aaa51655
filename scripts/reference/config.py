"""The config's keys: their types and defaults from the models, and their meanings from config.yaml's comments."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from hostd._validation import Duration, Size
from hostd.config import Config
from hostd.config.addresses import Address, Listen, Url
from hostd.config.parameters import ParameterConfig
from hostd.core.units import GIB, KIB, MIB
from scripts.reference.comments import Entry, entries
from scripts.reference.markdown import code, document, table

_SAMPLE = Path(__file__).parents[2] / "config.yaml"
_ANY_NAME = "NAME"
_NAMED_TYPES = {"size": Size, "duration": Duration, "address, or `off`": Listen, "URL": Url}
_PLAIN_TYPES = {bool: "`true` or `false`", int: "whole number", float: "number", dict: "mapping", Any: "any value"}
_UNITS = {
    "size": {"GiB": GIB, "MiB": MIB, "KiB": KIB, "B": 1},
    "duration": {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001},
}
_ABOUT = (
    "The file and each top-level key are optional. A size is like `8GiB` or `500MB`, and a duration like `90s`, `10m` "
    f"or `2h`. `{_ANY_NAME}` is yours to choose. [config.yaml](../../config.yaml) is a file to start from. "
    "[Presets and schedules](../presets.md) describes a preset's job and parameters."
)


class Key(NamedTuple):
    path: tuple[str, ...]
    takes: str  # empty for one that holds other keys
    default: str
    entry: Entry


def page() -> str:
    keys = sorted(_keys(), key=lambda key: bool(_section_of(key)))
    blocks = [_ABOUT]
    for section, members in groupby(keys, _section_of):
        rows = []
        for key in members:
            if key.path == (section,):
                blocks += [f"## {section}", key.entry.comment]
            elif key.takes or key.entry.comment:
                example = "" if code(key.entry.value) == key.default else code(key.entry.value)
                rows.append(
                    (code(".".join(key.path[bool(section) :])), key.takes, key.default, example, key.entry.comment)
                )
        blocks.append(table(("Key", "Takes", "Default", "Example", "Meaning"), rows))
    return document("Config reference", blocks)


def undescribed_keys() -> list[str]:
    """An example that has its keys on one line describes them all."""
    keys = _keys()
    on_one_line = tuple(".".join(key.path) + "." for key in keys if key.entry.value and key.entry.comment)
    bare = (".".join(key.path) for key in keys if key.takes and not key.entry.comment)
    return [name for name in bare if not name.startswith(on_one_line)]


def _keys() -> list[Key]:
    return list(_keys_of(Config, (), list(entries(_SAMPLE.read_text(encoding="utf-8")))))


def _section_of(key: Key) -> str:
    return "" if key.takes and len(key.path) == 1 else key.path[0]


def _keys_of(model: type[BaseModel], parent: tuple[str, ...], sample: list[Entry]) -> Iterator[Key]:
    annotations = get_type_hints(model, include_extras=True)
    for name, field in model.model_fields.items():
        path, inner = (*parent, name), _model_in(annotations[name])
        takes = "" if inner else _takes(annotations[name])
        found = [entry for entry in sample if _is_at(entry, path)] or [Entry(path, "", "")]
        yield Key(path, takes, "" if inner else _default(field, takes), max(found, key=lambda each: bool(each.comment)))
        if inner and inner is not ParameterConfig:  # a small language of its own, which docs/presets.md describes
            is_mapping = get_origin(field.annotation) is dict
            yield from _keys_of(inner, (*path, _ANY_NAME) if is_mapping else path, sample)


def _is_at(entry: Entry, path: tuple[str, ...]) -> bool:
    return len(entry.path) == len(path) and all(b in (a, _ANY_NAME) for a, b in zip(entry.path, path, strict=True))


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if get_origin(annotation) is None:
        return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _takes(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        named = (name for name, each in _NAMED_TYPES.items() if get_args(each)[1] in arguments[1:])
        return next(named, None) or _takes(arguments[0])
    if origin in (Union, UnionType):
        return " or ".join(_takes(each) for each in arguments if each is not NoneType)
    if origin is Literal:
        return ", ".join(map(code, arguments))
    if origin is list or arguments[1:] == (...,):
        return "list"
    return _PLAIN_TYPES.get(origin or annotation, "text")


def _default(field: FieldInfo, takes: str) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value in (None, (), [], {}):
        return ""
    if isinstance(value, Address):
        return code(f"{value.host}:{value.port}")
    if takes in _UNITS and value:
        return code(next(f"{value / size:g}{unit}" for unit, size in _UNITS[takes].items() if value / size % 1 == 0))
    return code(str(value).lower() if isinstance(value, bool) else value)
