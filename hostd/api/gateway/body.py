"""A request's body, in JSON or as a form. Its top-level fields are found where they lie, and nothing is copied.

Decoding a body that holds images would take several times its size, and passing it on as it came changes no byte.
"""

import json
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from email.message import Message
from email.parser import BytesHeaderParser
from itertools import islice
from typing import Any

_MOST_FIELDS = 1000
_LONGEST_DECODED_BYTES = 64 * 1024
_PIECE_BYTES = 256 * 1024
_JSON_MARK = re.compile(rb'["{}\[\],:]')
_NESTED_JSON_MARK = re.compile(rb'["{}\[\]]')
_QUOTE, _BACKSLASH = b'"\\'

_Field = tuple[str, int, int]  # its name, and where its value starts and ends


class Body:
    def __init__(self, data: bytearray, content_type: str, on_sent: Callable[[], None] = lambda: None) -> None:
        header = Message()
        header["Content-Type"] = content_type
        boundary = header.get_boundary() if header.get_content_type() == "multipart/form-data" else None
        fields = _form_fields(data, boundary.encode(errors="replace")) if boundary else _json_fields(data)
        self.data = data
        self._is_form = bool(boundary)
        self._spans = {name: (start, end) for name, start, end in islice(fields, _MOST_FIELDS)}
        self._on_sent = on_sent
        asked = self.value("model")
        self.model = self._model_as_sent = asked if isinstance(asked, str) else None  # set it to rename the model

    def value(self, name: str) -> Any:
        """Return a small field's value, or None."""
        start, end = self._spans.get(name, (0, 0))
        with suppress(ValueError, RecursionError):
            if start < end <= start + _LONGEST_DECODED_BYTES:
                return self.data[start:end].decode() if self._is_form else json.loads(self.data[start:end])
        return None

    def has(self, name: str) -> bool:
        """Whether a field is there, and not empty."""
        start, end = self._spans.get(name, (0, 0))
        return end - start > _LONGEST_DECODED_BYTES or bool(self.value(name))

    def to_send(self) -> tuple[bytes | AsyncIterator[bytes], int]:
        """Return it with the model's present name, and its length. It is let go of once it has been sent."""
        parts = [memoryview(self.data)]
        if self.model and self.model != self._model_as_sent:
            (start, end), name = self._spans["model"], self.model if self._is_form else json.dumps(self.model)
            parts = [parts[0][:start], memoryview(name.encode()), parts[0][end:]]
        size_bytes = sum(map(len, parts))
        return b"".join(parts) if size_bytes <= _PIECE_BYTES else self._pieces(parts), size_bytes

    async def _pieces(self, parts: list[memoryview]) -> AsyncIterator[bytes]:
        for part in parts:
            for start in range(0, len(part), _PIECE_BYTES):
                yield bytes(part[start : start + _PIECE_BYTES])
        self.data, self._spans = bytearray(), {}
        self._on_sent()


def _json_fields(data: bytearray) -> Iterator[_Field]:
    """Yield the members of an object. The server checks its syntax, so this only follows strings and brackets."""
    depth, at, name, text, value_at = 0, 0, None, (0, 0), 0
    while mark := (_JSON_MARK if depth == 1 else _NESTED_JSON_MARK).search(data, at):
        sign, at = mark[0], mark.end()
        if sign == b'"':
            at = _end_of_string(data, at)
            text = mark.start(), at
        elif sign == b":":
            name, value_at = _name_in(data, *text), at
        elif sign in b"{[":
            depth += 1
        else:
            if depth == 1 and name is not None:
                yield name, value_at, mark.start()
                name = None
            depth -= sign != b","


def _end_of_string(data: bytearray, at: int) -> int:
    while (quote := data.find(_QUOTE, at)) >= 0:
        before = quote
        while data[before - 1] == _BACKSLASH:
            before -= 1
        at = quote + 1
        if (quote - before) % 2 == 0:
            return at
    return len(data)


def _name_in(data: bytearray, start: int, end: int) -> str | None:
    with suppress(ValueError):
        return str(json.loads(data[start:end])) if end - start <= _LONGEST_DECODED_BYTES else None
    return None


def _form_fields(data: bytearray, boundary: bytes) -> Iterator[_Field]:
    delimiter = b"\r\n--" + boundary
    at = data.find(delimiter[2:])
    while at >= 0 and (blank_line := data.find(b"\r\n\r\n", at, at + _LONGEST_DECODED_BYTES)) >= 0:
        headers = BytesHeaderParser().parsebytes(data[at:blank_line].partition(b"\r\n")[2])
        if (end := data.find(delimiter, blank_line + 2)) < 0:
            return
        yield str(headers.get_param("name", header="Content-Disposition")), blank_line + 4, end
        at = end + 2
