"""Finding the mistakes in presets and schedules when the config is read, and not at three in the morning."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from hostd._validation import Key, Problem
from hostd.config import Config
from hostd.config.parameters import ParameterConfig, Value
from hostd.jobs.presets.preset import MistakesError, Preset
from hostd.jobs.presets.template import uses


def mistakes(config: Config, request_models: Mapping[str, type[BaseModel]]) -> Iterator[Problem]:
    sound = {}
    for name, entry in config.presets.items():
        if entry.kind not in request_models:
            yield ("presets", name, "kind"), f"should be one of {', '.join(request_models)}"
        elif found := _in_preset(preset := Preset(name, entry, request_models[entry.kind])):
            yield from _under(("presets", name), found)
        else:
            sound[name] = preset
    for name, schedule in config.schedules.items():
        if schedule.preset not in config.presets:
            known = ", ".join(config.presets) or "none"
            yield ("schedules", name, "preset"), f"there is no such preset; 'presets' has {known}"
        elif schedule.preset in sound:
            try:
                sound[schedule.preset].request(sound[schedule.preset].values_from(schedule.params))
            except MistakesError as error:
                yield from _under(("schedules", name), error.problems)


def _under(key: Key, found: list[Problem]) -> list[Problem]:
    return [((*key, *inner), what) for inner, what in found]


def _in_preset(preset: Preset[Any]) -> list[Problem]:
    """Build its request with ordinary values, and then with each choice and bound in turn."""
    if "attached" in preset.config.job:
        return [(("attached",), "the daemon runs a preset, so it cannot be attached; remove this")]
    samples = {name: _samples(parameter) for name, parameter in preset.config.params.items()}
    ordinary = {name: values[0] for name, values in samples.items()}
    unused = set() if preset.takes_environment else set(samples)
    for change in [{}, *({name: value} for name, values in samples.items() for value in values[1:])]:
        values = ordinary | change
        try:
            preset.request(preset.values_from(values))
            unused -= {use.name for job in (preset.config.job, preset.template(values)) for use in uses(job)}
        except MistakesError as error:
            return [(key, what + _tried(preset, key, what, values, change)) for key, what in error.problems]
    return [
        (("params", name), f"is never used; write {{{{{name}}}}} in the job, or remove it") for name in sorted(unused)
    ]


def _samples(parameter: ParameterConfig) -> list[Value]:
    given = [parameter.default, *parameter.choices, parameter.minimum, parameter.maximum]
    anything = "text" if parameter.type == "text" else "1"
    return [parameter.read(value) for value in [value for value in given if value is not None] or [anything]]


def _tried(preset: Preset[Any], key: Key, what: str, values: Mapping[str, Value], change: Mapping[str, Value]) -> str:
    """Name the values that a field refused."""
    names = list(change) or [use.name for use in uses(preset.config.job) if use.key == key and use.name in values]
    tried = " and ".join(f"{name} is {values[name]!r}" for name in names)
    return f" (when {tried})" if tried and not what.startswith("{{") else ""
