"""The header of a GGUF file.

`gguf.GGUFReader` makes an array of each token in the vocabulary, which takes 4 s for a small model's, and it believes
any count that it reads. This steps over the vocabulary, and refuses a count that the file could not hold.
"""

import math
import struct
from typing import Any, BinaryIO

_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))  # by GGUF's type code
_STRING, _ARRAY = 8, 9
_LARGEST_HEADER_BYTES = 2**28
_MOST_ENTRIES = 2**16  # keys, or tensors
_LONGEST_ARRAY = 2**21
_LONGEST_KEPT_ARRAY = 1024  # enough for a value for each layer
_MOST_DIMENSIONS = 8


def read_gguf_header(file: BinaryIO, size_bytes: int) -> tuple[dict[str, Any], int]:
    """Return the metadata, less its long arrays, and the size that the file should have. Raises ValueError."""
    reader = _Reader(file, size_bytes)
    if reader.take(4) != b"GGUF" or reader.number("I") not in (2, 3):
        raise ValueError("is not a little-endian GGUF file of version 2 or 3")
    tensor_count, key_count = reader.count("Q", _MOST_ENTRIES), reader.count("Q", _MOST_ENTRIES)
    metadata = {reader.text(): reader.value(reader.number("I")) for _ in range(key_count)}
    tensors = [reader.tensor() for _ in range(tensor_count)]
    if not tensors:
        return metadata, 0
    alignment = metadata.get("general.alignment", 32)
    if not isinstance(alignment, int) or alignment < 1:
        raise ValueError(f"claims an alignment of {alignment!r}")
    offset, elements, tensor_type = max(tensors)
    data_start = math.ceil(file.tell() / alignment) * alignment
    return metadata, data_start + offset + _tensor_bytes(elements, tensor_type)


def _tensor_bytes(elements: int, tensor_type: int) -> int:
    from gguf import GGML_QUANT_SIZES

    sizes = {int(known): size for known, size in GGML_QUANT_SIZES.items()}
    block_elements, block_bytes = sizes.get(tensor_type, (8, 1))  # a newer type takes at least a bit
    return elements // block_elements * block_bytes


class _Reader:
    def __init__(self, file: BinaryIO, size_bytes: int) -> None:
        self._file = file
        self._left_bytes = min(size_bytes, _LARGEST_HEADER_BYTES)

    def take(self, length: int) -> bytes:
        self._left_bytes -= length
        if self._left_bytes < 0 or len(taken := self._file.read(length)) < length:
            raise ValueError(f"is truncated or damaged: its header claims {length:,} bytes that are not there")
        return taken

    def number(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self.take(struct.calcsize(code)))[0]

    def count(self, code: str, most: int) -> int:
        count: int = self.number(code)
        if count > most:
            raise ValueError(f"has a header that claims {count:,} entries")
        return count

    def text(self) -> str:
        return self._string().decode(errors="replace")

    def value(self, value_type: int) -> Any:
        if value_type == _ARRAY:
            return self._array(self.number("I"), self.count("Q", _LONGEST_ARRAY))
        return self.text() if value_type == _STRING else self.number(_number_code(value_type))

    def tensor(self) -> tuple[int, int, int]:
        """Return its offset, its count of elements and its type."""
        self._string()
        elements = math.prod(self.number("Q") for _ in range(self.count("I", _MOST_DIMENSIONS)))
        tensor_type = self.number("I")
        return self.number("Q"), elements, tensor_type

    def _string(self) -> bytes:
        return self.take(int.from_bytes(self.take(8), "little"))

    def _array(self, element_type: int, length: int) -> list[Any] | None:
        if element_type == _STRING:
            for _ in range(length):
                self._string()
            return None
        layout = struct.Struct(f"<{length}{_number_code(element_type)}")
        packed = self.take(layout.size)
        return list(layout.unpack(packed)) if length <= _LONGEST_KEPT_ARRAY else None


def _number_code(value_type: int) -> str:
    if value_type not in _NUMBERS:
        raise ValueError(f"has a header with a value of unknown type {value_type}")
    return _NUMBERS[value_type]
