"""Holds a WAV file's stated size against its real one, which FFmpeg does not."""

import os
import re
from dataclasses import dataclass
from typing import BinaryIO

_CHUNK_NAME = re.compile(rb"(?!RIFF)[\w ]{4}")
_MAX_CHUNKS = 64
_PLACEHOLDER_BYTES = 0x7FFF_0000  # writers to a pipe state this much or more


@dataclass(frozen=True)
class WavLength:
    is_understated: bool = False  # a recorder stopped abruptly, and audio lies past the stated end
    missing_end_s: float | None = None  # the stated end, if the file stops before it


def check_wav_length(file: BinaryIO) -> WavLength:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(12)
    if head[:4] != b"RIFF" or head[8:] != b"WAVE":
        return WavLength()
    bytes_per_s = 0
    for _ in range(_MAX_CHUNKS):
        name, length = _chunk_header(file)
        end = file.tell() + length
        if name == b"fmt ":
            bytes_per_s = int.from_bytes(file.read(12)[8:], "little")
        elif name == b"data" and end + 8 <= size:
            ends = (end, end + length % 2)
            return WavLength(is_understated=not any(_is_metadata(file, at, size) for at in ends))
        elif name == b"data" and end > size and bytes_per_s and length < _PLACEHOLDER_BYTES:
            return WavLength(missing_end_s=length / bytes_per_s)
        if end >= size:
            break
        file.seek(end + length % 2)
    return WavLength()


def _chunk_header(file: BinaryIO) -> tuple[bytes, int]:
    return file.read(4), int.from_bytes(file.read(4), "little")


def _is_metadata(file: BinaryIO, position: int, size: int) -> bool:
    file.seek(position)
    name, length = _chunk_header(file)
    is_tag = name[:3] == b"ID3" or (name[:3] == b"TAG" and size - position == 128)
    return is_tag or (bool(_CHUNK_NAME.fullmatch(name)) and position + 8 + length <= size)
