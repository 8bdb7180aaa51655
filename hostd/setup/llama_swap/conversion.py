"""A whole llama-swap file, as the text of a hostd config and notes on what that lacks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from textwrap import indent

import yaml

from hostd._yaml_file import read_model
from hostd.errors import InvalidRequestError
from hostd.setup.llama_swap.entry import Entry, Surroundings
from hostd.setup.llama_swap.source import SwapConfig

_USUAL_PORT = 8080  # llama-swap's too, so that its clients need no change
_LARGEST_TEXT_BYTES = 1_000_000  # hostd reads no config over 1 MiB

_BY_MEMORY = "hostd keeps as many models loaded as fit in memory"
_WHY_LEFT_OUT = {
    "matrix": _BY_MEMORY,
    "profiles": "a name always stands for the same model in hostd",
    "peers": "hostd's gateway is for the servers on this box",
    "apiKeys": "hostd has its own tokens, which it asks for beyond loopback; see 'hostd token create'",
    "unloadTimeout": "hostd has one stop_timeout, for jobs too; set that if 10s is too short",
}


@dataclass(frozen=True)
class Conversion:
    text: str  # empty if no model could be imported
    notes: list[str]


def convert(path: Path, environment: Mapping[str, str]) -> Conversion:
    source = read_model(path, SwapConfig)
    if not source.models:
        raise InvalidRequestError(f"{path}: has no models; give the file that llama-swap's --config names")
    around = Surroundings(source, path.absolute().parent, environment, {name: name for name in source.models})
    services, imported_count, notes = "", 0, []
    for name, given in source.models.items():
        try:
            entry = Entry(name, given, around)
        except ValueError as error:
            notes.append(f"{name}: not imported: {error}")
            continue
        notes += (f"{name}: {note}" for note in entry.notes)
        services += indent(_as_yaml({name: entry.settings}), "  ")
        imported_count += 1
        if len(services.encode()) > _LARGEST_TEXT_BYTES:
            raise InvalidRequestError(
                f"{path}: its models come to over 1 MB, too much for a config; shorten its macros"
            )
    notes += _notes_on_the_file(source)
    port = next(each for each in count(_USUAL_PORT) if each not in around.ports)
    if port != _USUAL_PORT:
        notes.append(f"the gateway is on port {port}, since {around.ports[_USUAL_PORT]} has {_USUAL_PORT}")
    notes.append(f"imported {imported_count} of {len(source.models)} models")
    return Conversion(services and f"gateway: 127.0.0.1:{port}\n\nservices:\n{services}", notes)


def _notes_on_the_file(source: SwapConfig) -> Iterator[str]:
    if source.groups:
        yield f"left out the groups' swap and exclusive, since {_BY_MEMORY}"
    if "routing" in source.model_fields_set:
        yield f"left out routing's rules, since {_BY_MEMORY}"
    yield from (f"left out {key}, since {why}" for key, why in _WHY_LEFT_OUT.items() if key in source.unread_keys)
    others = [key for key in source.unread_keys if key not in _WHY_LEFT_OUT]
    others += (f"hooks.{key}" for key in source.hooks.unread_keys)
    others += (f"hooks.on_startup.{key}" for key in source.hooks.on_startup.unread_keys)
    if others:
        yield f"left out {', '.join(others)}, which hostd has no setting for"


class _Dumper(yaml.SafeDumper):
    """Writes lists in brackets and mappings a key a line, as hostd's own examples do."""


_Dumper.add_representer(list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True))


def _as_yaml(tree: object) -> str:
    return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, width=100)
