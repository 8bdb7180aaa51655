"""What the config and the API's requests have in common: checked types, and errors in plain words."""

import difflib
import os
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError

from hostd.core.claims import Slot
from hostd.core.text import is_printable
from hostd.core.units import LARGEST_NUMBER, parse_duration, parse_size

LONGEST_NAME = 200

Key = tuple[str, ...]  # the path to a value, from the top of its file or request
Problem = tuple[Key, str]


def _number_or_text(parse: Callable[[str], float]) -> BeforeValidator:
    def read(value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float):
            return parse(str(value))
        if not 0 <= value <= LARGEST_NUMBER:
            raise ValueError("is out of range; give zero or a positive number")
        return value

    return BeforeValidator(read, json_schema_input_type=Annotated[float, Field(ge=0)] | str)


def _passable(text: str) -> str:
    if b"\0" in os.fsencode(text):
        raise ValueError("holds a NUL character, which no program can be given")
    return text


def _printable(name: str) -> str:
    if not name.strip() or not is_printable(name) or len(name) > LONGEST_NAME:
        raise ValueError(f"should be one line of 1 to {LONGEST_NAME} printable characters")
    return name


def _container_name(name: str) -> str:
    if not re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{0,255}", name):
        raise ValueError("is not a container's name or id; see 'docker ps'")
    return name


def _slot_counts(slots: dict[str, int]) -> dict[str, int]:
    if unknown := slots.keys() - set(Slot):
        raise ValueError(f"has no slot {min(unknown)!r}; the slots are {', '.join(Slot)}")
    return slots


ANY_CASE = BeforeValidator(lambda choice: choice.strip().lower() if isinstance(choice, str) else choice)

Text = Annotated[str, AfterValidator(_passable)]
Name = Annotated[str, AfterValidator(_printable)]
ContainerName = Annotated[str, AfterValidator(_container_name)]
Priority = Annotated[int, Field(ge=1, le=10, strict=True)]
Slots = Annotated[dict[str, Annotated[int, Field(ge=0, strict=True)]], AfterValidator(_slot_counts)]
Size = Annotated[int, _number_or_text(parse_size)]
Duration = Annotated[float, _number_or_text(parse_duration)]


class Model(BaseModel):
    """Refuses unknown keys, and treats a key with no value as left out."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key), cls.model_fields, n=1)
                fix = f"did you mean '{close[0]}'?" if close else f"the keys here are {', '.join(cls.model_fields)}"
                shown = "".join(repr(str(key))[1:-1].partition("://")[:2])  # the rest of a URL may be a password
                raise PydanticCustomError("unknown_key", "unknown key; {fix}", {"key": shown, "fix": fix})
        return {key: value for key, value in given.items() if value is not None}


def problems(error: ValidationError) -> list[Problem]:
    """Return the path of each bad key, and what is wrong with it."""
    found = []
    for each in error.errors():
        path = tuple(str(part) for part in each["loc"] if part != "[key]")
        message = each["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if each["type"] == "unknown_key":
            path += (each["ctx"]["key"],)
        elif each["type"] == "missing":
            message = "is required; add it"
        elif each["type"] == "list_type":
            message += ", such as [one, two]"
        elif each["type"] in ("model_type", "dict_type"):
            message = "should hold keys and values, such as 'name: value'"
        found.append((path, message))
    return found


def in_one_line(found: Iterable[Problem]) -> str:
    return "; ".join(f"{'.'.join(key)}: {what}" if key else what for key, what in found)
