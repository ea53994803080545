"""Reads and writes GGUF files.

The `gguf` package's reader is not used, because a damaged count in a header makes it run for ever.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf

from earful.errors import ModelError
from earful.host.progress import showing_progress
from earful.models.files.ggml_reader import Reader
from earful.models.files.ggml_tensor import Tensor

_ALIGNMENT_BYTES = 32
_STRING, _ARRAY = 8, 9
_NUMBER_CODES = dict(zip((*range(8), 10, 11, 12), "BbHhIif?Qqd", strict=True))


@dataclass(frozen=True)
class Gguf:
    """The content of a GGUF file, which need not have been written yet."""

    metadata: dict[str, Any]
    tensors: dict[str, Tensor]
    files: tuple[Path, ...]  # the files that the content is read from

    @property
    def architecture(self) -> str:
        return str(self.metadata.get("general.architecture"))


def read_gguf(path: Path) -> Gguf:
    with path.open("rb") as file:
        reader = Reader(path, file)
        _, version = reader.numbers("I", 2)
        if version not in (2, 3):
            raise ModelError(f"it is of GGUF version {version}, not 2 or 3")
        tensor_count, key_count = reader.count("Q"), reader.count("Q")
        metadata = {_text(reader): _value(reader, *reader.numbers("I")) for _ in range(key_count)}
        listed: list[Any] = [
            (_text(reader), reader.numbers("Q", reader.count("I")), *reader.numbers("I"),
             *reader.numbers("Q"))
            for _ in range(tensor_count)
        ]  # fmt: skip
        start = file.tell() + -file.tell() % metadata.get("general.alignment", _ALIGNMENT_BYTES)
        tensors = {
            name: reader.tensor(name, dimensions, type_id, start + offset)
            for name, dimensions, type_id, offset in listed
        }
    return Gguf(metadata, tensors, (path,))


def _text(reader: Reader) -> str:
    return reader.take(*reader.numbers("Q")).decode(errors="replace")


def _value(reader: Reader, kind: int) -> Any:
    is_list = kind == _ARRAY
    kind, count = (*reader.numbers("I"), reader.count("Q")) if is_list else (kind, 1)
    if kind == _STRING:
        values = [_text(reader) for _ in range(count)]
    elif kind in _NUMBER_CODES:
        values = list(reader.numbers(_NUMBER_CODES[kind], count))
    else:
        raise ModelError(f"it is damaged: its header has a value of unknown type {kind}")
    return values if is_list else values[0]


def write_gguf(content: Gguf, path: Path) -> None:
    writer = gguf.GGUFWriter(path, content.architecture)
    for key, value in content.metadata.items():
        if key not in ("general.architecture", "general.alignment") and value != []:
            # The writer would store an int as signed, and transcribe-cpp refuses a signed count.
            is_count = type(value) is int and value >= 0
            kind = gguf.GGUFValueType.UINT32 if is_count else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, kind)
    for name, tensor in content.tensors.items():
        writer.add_tensor_info(name, tensor.shape, "f4", tensor.size_bytes, tensor.type)  # type: ignore[arg-type]
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    # We append the tensors ourselves, a block at a time. The package's writer needs each tensor
    # whole in memory, and one tensor can be a gigabyte.
    total_bytes = path.stat().st_size + sum(t.size_bytes for t in content.tensors.values())
    with path.open("ab") as file, showing_progress("writing the model", total_bytes) as report:
        for tensor in content.tensors.values():
            file.write(bytes(-file.tell() % _ALIGNMENT_BYTES))
            for block in tensor.blocks():
                file.write(block)
                report(file.tell())
        file.write(bytes(-file.tell() % _ALIGNMENT_BYTES))
