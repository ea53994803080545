"""Reads a WAV header, and holds the size that it states against the real one.

FFmpeg believes the stated size, and misreads the big-endian kind of WAV.
"""

import re
import struct
from dataclasses import dataclass
from typing import BinaryIO, Literal

_CHUNK_NAME = re.compile(rb"[\w ]{4}")
_MAX_CHUNKS = 64
_PLACEHOLDER_BYTES = 0x7FFF_0000  # programs that write to a pipe state this much or more
_INTEGER, _FLOAT, _A_LAW, _MU_LAW, _EXTENSIBLE = 1, 3, 6, 7, 0xFFFE
_ADPCM_AND_GSM = (0x02, 0x11, 0x31)
# FFmpeg's names for headerless audio, by format tag and bits in a sample.
_BIG_ENDIAN_ENCODINGS = {
    (_INTEGER, 8): "u8", (_INTEGER, 16): "s16be", (_INTEGER, 24): "s24be", (_INTEGER, 32): "s32be",
    (_FLOAT, 32): "f32be", (_FLOAT, 64): "f64be", (_A_LAW, 8): "alaw", (_MU_LAW, 8): "mulaw",
}  # fmt: skip


@dataclass(frozen=True)
class WavHeader:
    byte_order: Literal["little", "big"]
    tag: int
    channels: int
    sample_rate: int
    bytes_per_s: int
    block_bytes: int
    bits: int
    data_start: int
    data_bytes: int  # as stated

    @property
    def is_uncompressed(self) -> bool:
        return self.tag in (_INTEGER, _FLOAT, _A_LAW, _MU_LAW)

    @property
    def big_endian_encoding(self) -> str | None:
        is_big = self.byte_order == "big"
        return _BIG_ENDIAN_ENCODINGS.get((self.tag, self.bits)) if is_big else None

    @property
    def stated_s(self) -> float | None:
        is_stated = self.bytes_per_s and self.data_bytes < _PLACEHOLDER_BYTES
        return self.data_bytes / self.bytes_per_s if is_stated else None

    def whole_blocks_end(self, end: int) -> int:
        """A decoder takes a padding byte or half a sample for damage, so they are left off."""
        has_blocks = self.block_bytes and (self.is_uncompressed or self.tag in _ADPCM_AND_GSM)
        return end - (end - self.data_start) % self.block_bytes if has_blocks else end

    def trusted_end(self, file: BinaryIO, size: int) -> int | None:
        """The stated end of the audio, unless the file stops before it or audio goes on past it."""
        end = self.data_start + self.data_bytes
        if end + 8 > size:
            return end if end <= size else None
        places = (end, end + self.data_bytes % 2)
        return end if any(self._is_chunk_or_tag(file, at, size) for at in places) else None

    def _is_chunk_or_tag(self, file: BinaryIO, position: int, size: int) -> bool:
        file.seek(position)
        name, length = file.read(4), int.from_bytes(file.read(4), self.byte_order)
        is_tag = name[:3] == b"ID3" or (name[:3] == b"TAG" and size - position == 128)
        return is_tag or (bool(_CHUNK_NAME.fullmatch(name)) and position + 8 + length <= size)


def read_wav_header(file: BinaryIO, start: int) -> WavHeader | None:
    file.seek(start)
    head = file.read(12)
    if head[:4] not in (b"RIFF", b"RIFX") or head[8:] != b"WAVE":
        return None
    order: Literal["little", "big"] = "big" if head[:4] == b"RIFX" else "little"
    described = b""
    for _ in range(_MAX_CHUNKS):
        name, length = file.read(4), int.from_bytes(file.read(4), order)
        body_start = file.tell()
        if name == b"fmt ":
            described = file.read(min(length, 26))
        elif name == b"data" and len(described) >= 16:
            layout = (">" if order == "big" else "<") + "HHIIHH"
            tag, channels, rate, bytes_per_s, block, bits = struct.unpack_from(layout, described)
            if tag == _EXTENSIBLE:  # the real tag begins the identifier of the sub-format
                tag = int.from_bytes(described[24:], order)
            return WavHeader(
                order, tag, channels, rate, bytes_per_s, block, bits, body_start, length
            )
        elif len(name) < 4:
            break
        file.seek(body_start + length + length % 2)
    return None
