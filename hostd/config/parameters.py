"""A preset's parameters, and the values that each accepts."""

import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, TypeAdapter, ValidationError, model_validator

from hostd._validation import ANY_CASE, Model
from hostd._yaml_file import Unquoted

Value = str | int | float | bool

_LONGEST_TEXT = 10_000
_LARGEST_NUMBER = 2**64  # an image's seed may be this large
_READERS: dict[str, tuple[TypeAdapter[Any], str]] = {
    "integer": (TypeAdapter(int), "a whole number"),
    "number": (TypeAdapter(FiniteFloat), "a number"),
    "boolean": (TypeAdapter(bool), "true or false"),
}


def _by_label(choices: object) -> object:
    """A list's entries are their own labels."""
    entries = list(choices.values()) if isinstance(choices, dict) else choices
    if not isinstance(entries, list) or not entries or not all(isinstance(entry, str) for entry in entries):
        raise ValueError("should list values, as in [small, large], or label them, as in {small: 720p, large: 4k}")
    return choices if isinstance(choices, dict) else {entry: entry for entry in entries}


class ParameterConfig(Model):
    type: Annotated[Literal["integer", "number", "boolean", "text", "choice"], ANY_CASE]
    description: str | None = None
    default: Any = None
    choices: Annotated[dict[str, Any], BeforeValidator(_by_label)] = Field(default_factory=dict)
    minimum: int | FiniteFloat | None = None
    maximum: int | FiniteFloat | None = None

    @model_validator(mode="before")
    @classmethod
    def _shorthands(cls, given: Any) -> Any:
        """A type's name is a whole parameter, and `choices` implies its type."""
        if isinstance(given, str):
            return {"type": given}
        return {"type": "choice"} | given if isinstance(given, dict) and "choices" in given else given

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if (self.type == "choice") != bool(self.choices):
            raise ValueError("'type: choice' and 'choices' go together; give both or neither")
        if self.type not in ("integer", "number") and (self.minimum, self.maximum) != (None, None):
            raise ValueError("only an integer or a number has a minimum or maximum; remove it, or change the type")
        for key in ("default", "minimum", "maximum"):
            try:
                if getattr(self, key) is not None:
                    self.read(getattr(self, key))
            except ValueError as error:
                raise ValueError(f"its {key} {error}") from None
        return self

    def read(self, given: object) -> Value:
        """Return what a caller gave as this type. Any type may arrive as text, from a form or a command line."""
        if self.type in _READERS:
            return self._read_number(given)
        if not isinstance(given, Value):
            raise ValueError("should be one value, and not a list or mapping")
        text = str(given).lower() if isinstance(given, bool) else str(given)
        if self.choices and text not in self.choices:
            raise ValueError(f"should be one of {', '.join(self.choices)}")
        if len(text) > _LONGEST_TEXT:
            raise ValueError(f"should be at most {_LONGEST_TEXT} characters long")
        if any(unicodedata.category(each) in ("Cc", "Cs") and each not in "\t\r\n" for each in text):
            raise ValueError("should be plain text, with no control characters")
        return text

    def written(self, value: Value) -> str:
        """Return what the owner would have written in the parameter's place."""
        if isinstance(value, str):
            written: str = self.choices.get(value, value)
            return written
        return Unquoted(str(value).lower().removesuffix(".0"))

    def _read_number(self, given: object) -> Value:
        reader, expected = _READERS[self.type]
        try:
            number: float = reader.validate_python(str(given).strip())
        except ValidationError:
            raise ValueError(f"should be {expected}") from None
        if number < (lowest := -_LARGEST_NUMBER if self.minimum is None else self.minimum):
            raise ValueError(f"should be at least {lowest}")
        if number > (highest := _LARGEST_NUMBER if self.maximum is None else self.maximum):
            raise ValueError(f"should be at most {highest}")
        return abs(number) if isinstance(number, float) and not number else number  # -0 would look like an option
