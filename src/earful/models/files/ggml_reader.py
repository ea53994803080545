"""Reads the headers of ggml's files, trusting no size that they state."""

import os
import struct
from pathlib import Path
from typing import Any, BinaryIO

from earful.errors import ModelError, quoted
from earful.models.files.ggml_tensor import Tensor, Type, size_in_bytes

_MAX_HEADER_BYTES = 128 << 20
_MAX_ITEMS = 1 << 21
_TRUNCATED = "it is truncated or damaged"


class Reader:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path = path
        self._file = file
        self._size_bytes = os.fstat(file.fileno()).st_size
        self._allowance_bytes = _MAX_HEADER_BYTES
        self._allowance_items = _MAX_ITEMS

    @property
    def is_at_end(self) -> bool:
        return self._file.tell() >= self._size_bytes

    def take(self, count: int) -> bytes:
        self._allowance_bytes -= count
        if count < 0 or self._allowance_bytes < 0 or len(data := self._file.read(count)) < count:
            raise ModelError(f"{_TRUNCATED}: its header does not end")
        return data

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        return struct.unpack(f"<{count}{code}", self.take(count * struct.calcsize(code)))

    def count(self, code: str) -> int:
        """Reads the length of a list, and refuses one that no real model would have."""
        (count,) = self.numbers(code)
        self._allowance_items -= count
        if count < 0 or self._allowance_items < 0:
            raise ModelError(f"{_TRUNCATED}: it claims to list {count} items")
        return int(count)

    def tensor(self, name: str, dimensions: tuple[int, ...], type_id: int, offset: int) -> Tensor:
        """Checks a tensor's entry. ggml lists `dimensions` in the reverse of numpy's order."""
        is_known = type_id in Type._value2member_map_
        if not is_known or not 1 <= len(dimensions) <= 4 or min(dimensions) < 1:
            raise ModelError(f"{_TRUNCATED}: its tensor {quoted(name)} has no valid type or shape")
        shape, type = dimensions[::-1], Type(type_id)
        if offset + size_in_bytes(shape, type) > self._size_bytes:
            raise ModelError(f"{_TRUNCATED}: its tensor {quoted(name)} runs past the end")
        return Tensor.in_file(self._path, offset, shape, type)
