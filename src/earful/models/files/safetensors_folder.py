"""Reads the JSON and safetensors files of a Hugging Face folder. Nothing else in it is opened."""

import json
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from earful.errors import ModelError
from earful.window import Floats

SHARD_INDEX = "model.safetensors.index.json"
_MAX_JSON_BYTES = 64 << 20
_NUMPY_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def read_json(path: Path) -> dict[str, Any]:
    """Returns an empty dict if the file does not exist."""
    if not path.is_file():
        return {}
    try:
        content = json.loads(path.read_bytes()) if path.stat().st_size <= _MAX_JSON_BYTES else None
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise ModelError(f"its {path.name} is not a valid JSON object")
    return content


def weight_files(folder: Path) -> list[Path]:
    shards = read_json(folder / SHARD_INDEX).get("weight_map", {}).values()
    names = sorted({Path(shard).name for shard in shards}) or ["model.safetensors"]
    return [folder / name for name in names]


class SafetensorsFolder:
    def __init__(self, folder: Path) -> None:
        self.files = weight_files(folder)
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._homes: dict[str, Path] = {}
        for path in self.files:
            if not path.is_file():
                raise ModelError(
                    f"it has no {path.name}. Pickled weights (.bin, .pt) are never loaded: "
                    "save them as safetensors"
                )
            try:
                with safe_open(path, "numpy") as tensors:
                    for name in tensors.keys():  # noqa: SIM118 (not a mapping)
                        self.shapes[name] = tuple(tensors.get_slice(name).get_shape())
                        self._homes[name] = path
            except SafetensorError as error:
                raise ModelError(f"its {path.name} is damaged or truncated: {error}") from None

    def place_of(self, name: str) -> tuple[Path, int, str]:
        """A tensor's file, its offset there in bytes, and its type.

        The safetensors library has already checked the header. We read it again because the
        library does not give offsets.
        """
        path = self._homes[name]
        with path.open("rb") as file:
            header_bytes = int.from_bytes(file.read(8), "little")
            entry = json.loads(file.read(header_bytes))[name]
        if entry["dtype"] not in _NUMPY_TYPES:
            raise ModelError(f"its tensor {name} is {entry['dtype']}, not F32, F16 or BF16")
        return path, 8 + header_bytes + entry["data_offsets"][0], entry["dtype"]

    def read(self, name: str) -> Floats:
        return self.read_first(name, sys.maxsize).reshape(self.shapes[name])

    def read_first(self, name: str, most_values: int) -> Floats:
        path, offset, stored_as = self.place_of(name)
        count = min(most_values, math.prod(self.shapes[name]))
        values = np.fromfile(path, _NUMPY_TYPES[stored_as], count, offset=offset)
        if stored_as == "BF16":  # numpy lacks this type, which is the upper half of a float32
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return np.asarray(values, np.float32)
