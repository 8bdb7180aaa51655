"""The fields with which a request names a model, and says how to read it ahead."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from hostd._validation import ANY_CASE, Model, Size, Text
from hostd.core.units import parse_size
from hostd.models.model import ModelQuery
from hostd.models.stores import stores_in

_WINDOW_WORDS = {"auto": "auto", "off": "off", "true": "auto", "false": "off"}  # YAML reads a bare `off` as false


def _window(given: object) -> object:
    word = str(given).strip().lower()
    if word in _WINDOW_WORDS:
        return _WINDOW_WORDS[word]
    if isinstance(given, int) and given >= 0:
        return given
    try:
        return parse_size(word)
    except ValueError as error:
        raise ValueError(f"should be auto, off or a size, and {error}") from None


def _shards(given: object) -> object:
    parts = given.split(",") if isinstance(given, str) else [given] if isinstance(given, int) else given
    return [str(part).strip() for part in parts] if isinstance(parts, list) else parts


ModelName = Annotated[Text, Field(min_length=1, max_length=4096)]
ReadaheadChoice = Annotated[Literal["auto", "off"] | Size, BeforeValidator(_window)]
PatternChoice = Annotated[Literal["sequential", "sparse"], ANY_CASE]
ContextLength = Annotated[int, Field(ge=1, le=2**31, strict=True)]


class ModelPlace(Model):
    """What narrows down a request's `model`."""

    shards: Annotated[list[Text], BeforeValidator(_shards), Field(max_length=1024)] = Field(default_factory=list)
    stores: dict[str, Text] = Field(default_factory=dict)  # the caller's HF_HOME, OLLAMA_MODELS and the like

    def query(
        self, model: str, cwd: str, env: Mapping[str, str] | None = None, volumes: Mapping[str, str] | None = None
    ) -> ModelQuery:
        return ModelQuery(model, cwd, self.shards, stores_in({**(env or {}), **self.stores}), dict(volumes or {}))


def window_bytes(choice: ReadaheadChoice) -> int | None:
    return None if choice == "auto" else 0 if choice == "off" else choice
