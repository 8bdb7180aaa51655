"""JSON Schemas, from the models that validate requests and the types of the replies."""

from collections.abc import Iterable
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from hostd._validation import Model
from hostd.jobs.kinds import job_kinds

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_PLAIN = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


class _RequestSchemas(GenerateJsonSchema):
    """Adds the two rules that are checked in code, where pydantic cannot see them."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        if issubclass(schema["cls"], Model):
            described["additionalProperties"] = False
        if kinds := [name for name, kind in job_kinds().items() if kind.request_model is schema["cls"]]:
            described["properties"]["kind"] = {"type": "string", "enum": kinds}
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Schemas:
    def __init__(self, request_models: Iterable[type[BaseModel]]) -> None:
        self._references, described = models_json_schema(
            [(model, "validation") for model in request_models],
            ref_template=_REFERENCE,
            schema_generator=_RequestSchemas,
        )
        self.named: dict[str, Schema] = described["$defs"]
        self._request_names = set(self.named)

    def of_request(self, model: type[BaseModel]) -> Schema:
        return self._references[model, "validation"]

    def fields_of(self, model: type[BaseModel]) -> dict[str, Schema]:
        return dict(self.named[self.of_request(model)["$ref"].rpartition("/")[2]]["properties"])

    def of_reply(self, annotation: Any) -> Schema:
        """Before Python 3.12, pydantic refuses the standard library's TypedDict, which the client's types must be."""
        origin, arguments = get_origin(annotation), get_args(annotation)
        if is_typeddict(annotation):
            return self._of_record(annotation)
        if origin in (Union, UnionType):
            return {"anyOf": list(map(self.of_reply, arguments))}
        if origin is Literal:
            return {"enum": list(arguments)}
        if origin is list:
            return {"type": "array", "items": self.of_reply(arguments[0])}
        if origin is dict:
            return {"type": "object", "additionalProperties": self.of_reply(arguments[1])}
        return {} if annotation is Any else {"type": _PLAIN[annotation]}

    def _of_record(self, record: Any) -> Schema:
        name = record.__name__ + ("Reply" if record.__name__ in self._request_names else "")
        fields = {key: self.of_reply(annotation) for key, annotation in get_type_hints(record).items()}
        required = [key for key in fields if key in record.__required_keys__]
        self.named[name] = {"type": "object", "properties": fields, "required": required}
        return {"$ref": _REFERENCE.format(model=name)}
