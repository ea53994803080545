"""Reads the JSON and safetensors files of a Hugging Face folder. Nothing else in it is opened."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from earful.errors import ModelError
from earful.window import Floats

SHARD_INDEX = "model.safetensors.index.json"
_MAX_JSON_BYTES = 64 << 20


def read_json(path: Path) -> dict[str, Any]:
    """Empty when the file is absent."""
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

    def read(self, name: str) -> Floats:
        # Opened for each tensor, so that the pages of a large file do not pile up in memory.
        with safe_open(self._homes[name], "numpy") as tensors:
            stored_as = tensors.get_slice(name).get_dtype()
            if stored_as == "BF16":
                import ml_dtypes  # noqa: F401 (teaches numpy the type)
            elif stored_as not in ("F64", "F32", "F16"):
                raise ModelError(f"its tensor {name} is {stored_as}, not F32, F16 or BF16")
            return np.asarray(tensors.get_tensor(name), np.float32)
