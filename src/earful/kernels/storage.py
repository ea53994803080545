"""A converted model on disk: one file of arrays, written one at a time and mapped into memory."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Arrays: TypeAlias = dict[str, NDArray[Any]]  # the parts of one parameter

_WEIGHTS, _INDEX = "weights.bin", "weights.json"
_ALIGNMENT_BYTES = 64  # a cache line


def write_weights(folder: Path, parameters: Iterable[tuple[str, Arrays]]) -> None:
    """Equal arrays are stored once. Many models use their token table as their output layer too."""
    offsets: dict[bytes, int] = {}
    index: dict[str, dict[str, tuple[int, str, tuple[int, ...]]]] = {}
    with (folder / _WEIGHTS).open("wb") as file:
        for name, arrays in parameters:
            for part, array in arrays.items():
                content = np.ascontiguousarray(array).data
                if (digest := hashlib.sha256(content).digest()) not in offsets:
                    file.write(bytes(-file.tell() % _ALIGNMENT_BYTES))
                    offsets[digest] = file.tell()
                    file.write(content)
                index.setdefault(name, {})[part] = (offsets[digest], array.dtype.str, array.shape)
    (folder / _INDEX).write_text(json.dumps(index))


def read_weights(folder: Path) -> dict[str, Arrays]:
    mapped = np.memmap(folder / _WEIGHTS, mode="r")
    return {
        name: {
            part: np.ndarray(shape, dtype, mapped, offset)
            for part, (offset, dtype, shape) in parts.items()
        }
        for name, parts in json.loads((folder / _INDEX).read_text()).items()
    }
