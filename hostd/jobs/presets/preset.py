"""From a preset and a caller's values to a job request."""

import difflib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, RootModel, ValidationError

from hostd._validation import Key, Problem, in_one_line, problems
from hostd._yaml_file import read_model, with_types
from hostd.config.parameters import Value
from hostd.config.presets import PresetConfig
from hostd.errors import InvalidRequestError
from hostd.jobs.presets.places import objection, variable_for
from hostd.jobs.presets.template import Use, built_in_values, fill, uses

_FILE_FIELDS = ("spec", "workflow")  # a request holds these, and a preset may name a file that does
_UNTYPED_FIELDS = ("workflow", "set")
_WORD_FIELDS = ("command", "arguments")
_LONGEST_NAME = 64
_UNKNOWN_NAMES_SHOWN = 5

_Request = TypeVar("_Request", bound=BaseModel)


class MistakesError(InvalidRequestError):
    def __init__(self, found: Iterable[Problem]) -> None:
        self.problems = list(found)
        super().__init__(in_one_line(self.problems))


@dataclass(frozen=True)
class Preset(Generic[_Request]):
    name: str
    config: PresetConfig
    request_model: type[_Request]

    @property
    def takes_environment(self) -> bool:
        return "env" in self.request_model.model_fields

    def values_from(self, given: Mapping[str, Any]) -> dict[str, Value]:
        """Check a caller's values, and add the defaults."""
        params, values = self.config.params, {}
        unknown = [name[:_LONGEST_NAME] for name in given if name not in params][:_UNKNOWN_NAMES_SHOWN]
        found: list[Problem] = [(("params", name), self._no_such(name)) for name in unknown]
        for name, parameter in params.items():
            value = parameter.default if given.get(name) is None else given[name]
            try:
                if value is None:
                    raise ValueError("is required; give it a value")
                values[name] = parameter.read(value)
                if self.takes_environment and parameter.type == "text" and str(value).lstrip().startswith("-"):
                    raise ValueError("may not begin with '-', which a program could take for an option")
            except ValueError as error:
                found.append((("params", name), str(error)))
        if found:
            raise MistakesError(found)
        return values

    def request(self, values: Mapping[str, Value]) -> _Request:
        """Build the request. This reads the files that the preset names, so it can block."""
        texts, template = self._texts(values), self.template(values)

        def refuses_text(use: Use) -> bool:
            try:
                self._validated(template, texts | {use.name: "text"})
            except MistakesError as error:
                return any(key[: len(use.key)] == use.key or _unlisted(key) == use.key for key, _ in error.problems)
            return False

        found = [
            (use.key, f"{{{{{use.name}}}}} {why}")
            for use in uses(template)
            if use.name in self.config.params
            and (why := objection(use, self.config.params[use.name], template, refuses_text))
        ]
        if found:
            raise MistakesError(found)
        return self._validated(template, texts)

    def template(self, values: Mapping[str, Value]) -> dict[str, Any]:
        """Return the job with its placeholders, and with a spec or workflow in place of its file's name."""
        job, texts = self.config.job, self._texts(values)
        self._check_names(job, texts)
        for field in _FILE_FIELDS:
            if isinstance(job.get(field), str) and field in self.request_model.model_fields:
                path = self._file(job, field, texts)
                try:
                    job[field] = read_model(path, RootModel[dict[str, Any]]).root
                except InvalidRequestError as error:
                    raise MistakesError([((field,), str(error))]) from None
                if field == "spec":
                    job["cwd"] = str(path.parent)  # as for `hostd render`
        self._check_names(job, texts)
        return job

    def _file(self, job: Mapping[str, Any], field: str, texts: Mapping[str, str]) -> Path:
        for use in uses({key: job.get(key) for key in (field, "cwd")}):
            if (parameter := self.config.params.get(use.name)) and parameter.type != "choice":
                raise MistakesError([(use.key, f"{{{{{use.name}}}}} is part of a path; give the parameter 'choices'")])
        return _within(_within(self.config.folder, fill(job.get("cwd", "."), texts)), fill(job[field], texts))

    def _texts(self, values: Mapping[str, Value]) -> dict[str, str]:
        return built_in_values() | {name: self.config.params[name].written(value) for name, value in values.items()}

    def _check_names(self, job: Mapping[str, Any], texts: Mapping[str, str]) -> None:
        if unknown := [use for use in uses(job) if use.name not in texts]:
            raise MistakesError((use.key, f"{{{{{use.name}}}}} {self._no_such(use.name)}") for use in unknown)

    def _no_such(self, name: str) -> str:
        if close := difflib.get_close_matches(name, self.config.params, n=1):
            return f"is not a parameter; did you mean '{close[0]}'?"
        return f"is not a parameter; the preset's 'params' has {', '.join(self.config.params) or 'none'}"

    def _validated(self, template: Mapping[str, Any], texts: Mapping[str, str]) -> _Request:
        fields = {"name": self.name} | fill(template, texts) | {"kind": self.config.kind}
        fields["cwd"] = str(_within(self.config.folder, fields.get("cwd", ".")))
        for field, value in fields.items():
            if field in _UNTYPED_FIELDS:
                fields[field] = with_types(value)
            elif field in _WORD_FIELDS and isinstance(value, list):
                fields[field] = [_expanded(word) if str(word).startswith("~/") else word for word in value]
        if self.takes_environment and isinstance(added := fields.get("env", {}), dict):
            fields["env"] = {**os.environ, **added, **{variable_for(name): texts[name] for name in self.config.params}}
        try:
            return self.request_model.model_validate(fields, strict=False)  # YAML's numbers and booleans are text
        except ValidationError as error:
            raise MistakesError(problems(error)) from None


def _unlisted(key: Key) -> Key:
    """A model may have put a lone value in a list."""
    return tuple(part for part in key if not part.isdecimal())


def _expanded(path: object) -> str:
    return os.path.expanduser(str(path))  # noqa: PTH111


def _within(folder: Path, path: object) -> Path:
    return folder / _expanded(path)
