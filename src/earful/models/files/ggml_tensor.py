"""A tensor that is read and converted a few rows at a time, so that memory stays small."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants
from numpy.typing import NDArray

from earful.errors import ModelError
from earful.host.resources import usable_cores
from earful.window import Floats

Type = GGMLQuantizationType
Bytes = NDArray[np.uint8]

_BLOCK_VALUES = 1 << 22


def type_named(name: str) -> Type:
    return GGMLQuantizationType[name]


def size_in_bytes(shape: tuple[int, ...], type: Type) -> int:
    block_values, block_bytes = GGML_QUANT_SIZES[type]
    if shape[-1] % block_values:
        raise ModelError(f"{type.name} needs a width divisible by {block_values}, not {shape[-1]}")
    return math.prod(shape) // block_values * block_bytes


def fits(shape: tuple[int, ...], type: Type) -> bool:
    return shape[-1] % GGML_QUANT_SIZES[type][0] == 0


@dataclass(frozen=True)
class Tensor:
    """A row is the values along the last axis.

    A quantized block never spans two rows, so any range of rows can be converted by itself.
    """

    shape: tuple[int, ...]
    type: Type
    read_rows: Callable[[int, int], Bytes]  # (start, stop) gives shape (rows, bytes in a row)

    @staticmethod
    def in_file(path: Path, offset: int, shape: tuple[int, ...], type: Type) -> "Tensor":
        row_bytes = size_in_bytes(shape[-1:], type)

        def read_rows(start: int, stop: int) -> Bytes:
            count, first = (stop - start) * row_bytes, offset + start * row_bytes
            return np.fromfile(path, np.uint8, count, offset=first).reshape(-1, row_bytes)

        return Tensor(shape, type, read_rows)

    @staticmethod
    def of_floats(shape: tuple[int, ...], read: Callable[[], Floats]) -> "Tensor":
        def read_rows(start: int, stop: int) -> Bytes:
            return encoded(read().reshape(-1, shape[-1])[start:stop], Type.F32)

        return Tensor(shape, Type.F32, read_rows)

    @property
    def rows(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def size_bytes(self) -> int:
        return size_in_bytes(self.shape, self.type)

    def floats(self) -> Floats:
        values = np.empty((self.rows, self.shape[-1]), np.float32)
        for start, stop in self._row_ranges():
            values[start:stop] = decoded(self.read_rows(start, stop), self.type)
        return values.reshape(self.shape)

    def as_type(self, type: Type) -> "Tensor":
        def read_rows(start: int, stop: int) -> Bytes:
            return encoded(decoded(self.read_rows(start, stop), self.type), type)

        return self if type == self.type else Tensor(self.shape, type, read_rows)

    def blocks(self) -> Iterator[bytes]:
        return (self.read_rows(start, stop).tobytes() for start, stop in self._row_ranges())

    def _row_ranges(self) -> Iterator[tuple[int, int]]:
        step = max(1, _BLOCK_VALUES // self.shape[-1])
        return ((start, min(self.rows, start + step)) for start in range(0, self.rows, step))


def decoded(rows: Bytes, type: Type) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray(quants.dequantize(rows, type), np.float32)


def encoded(rows: Floats, type: Type) -> Bytes:
    rows = np.ascontiguousarray(rows, np.float32)
    if not np.isfinite(rows).all():  # ggml's quantizer may abort the process on them
        raise ModelError("its weights hold values that are not numbers")
    if type in (Type.F32, Type.F16, Type.BF16):
        return np.ascontiguousarray(quants.quantize(rows, type)).view(np.uint8)
    from earful.host.transcribe_cpp import quantize_chunk  # `gguf` cannot write K-quants

    output = np.empty((len(rows), size_in_bytes(rows.shape[-1:], type)), np.uint8)

    def quantize(source: Floats, target: Bytes) -> None:
        quantize_chunk()(type, source.ctypes.data, target.ctypes.data, 0, *source.shape, None)

    # A K type takes minutes of CPU for a large model, so all cores share the rows.
    parts = min(usable_cores(), len(rows))
    with ThreadPoolExecutor(parts) as threads:
        list(threads.map(quantize, np.array_split(rows, parts), np.array_split(output, parts)))
    return output
