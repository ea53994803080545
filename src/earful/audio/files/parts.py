"""Finds the files within a file: people join recordings end to end, headers and all.

FFmpeg would stop after the first, or decode the next with the first one's settings. Formats that
are only a row of frames, such as MP3, need no such care.
"""

import os
import re
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from earful.audio.files.wav import WavHeader, read_wav_header
from earful.errors import AudioError
from earful.request.options import Options

MAX_PARTS = 10_000
_HEAD_BYTES = 48  # enough for every signature
_SEARCH_BYTES = 1 << 16
_MAX_MP4_BOXES = 200_000
_BOX_NAME = re.compile(rb"[ -~]{4}")


class _Signature(NamedTuple):
    pattern: re.Pattern[bytes]  # long enough that audio never matches it by chance
    magic: bytes  # a fixed piece of the pattern, which is much quicker to search for
    magic_offset: int = 0


_SIGNATURES = {
    name: _Signature(re.compile(pattern, re.DOTALL), magic, offset)
    for name, pattern, magic, offset in (
        ("wav", rb"RIF[FX]....WAVE", b"WAVE", 8),
        ("mp4", rb"\0\0..ftyp[ -~]{3}", b"ftyp", 4),
        ("aiff", rb"FORM....AIF[FC]", b"FORM", 0),
        ("caf", rb"caff\0\x01\0\0desc", b"caff\0\1\0\0desc", 0),
        ("flac", rb"fLaC[\0\x80]\0\0\x22", b"fLaC", 0),
        ("ogg", rb"OggS\0\x02\0{8}", b"OggS\0\2" + bytes(8), 0),
        ("matroska", rb"\x1a\x45\xdf\xa3.{1,30}\x42\x82.(webm|matr)", b"\x1a\x45\xdf\xa3", 0),
        ("amr", rb"#!AMR(-WB)?\n", b"#!AMR", 0),
    )
}


class RawFormat(NamedTuple):
    encoding: str
    sample_rate: int
    channels: int


@dataclass(frozen=True)
class Part:
    start: int  # in bytes
    end: int
    raw: RawFormat | None = None  # if these bytes are samples with no header
    wav: WavHeader | None = None

    @property
    def is_cut_short(self) -> bool:
        return bool(self.wav and self.end < self.wav.data_start + self.wav.data_bytes)


class Parts:
    """Gives a file's parts one after another."""

    def __init__(self, file: BinaryIO, options: Options) -> None:
        self._file, self._options = file, options
        self._size = file.seek(0, os.SEEK_END)
        self._next_start = self._count = 0

    def first(self) -> Part:
        options = self._options
        if not self._size:
            raise AudioError("the file is empty", "file")
        if options.encoding and options.sample_rate:
            self._next_start = self._size
            raw = RawFormat(options.encoding, options.sample_rate, options.channels)
            return Part(0, self._size, raw)
        return self._take()

    def after(self, part: Part, read_bytes: int | None) -> Part | None:
        """`read_bytes` is how far into `part` audio was found. Another file may hide past that."""
        if read_bytes and not part.raw:
            hidden = _search(self._file, part.start + read_bytes + 1, part.end)
            self._next_start = hidden if hidden < part.end else self._next_start
        return self._take() if self._next_start < self._size else None

    def _take(self) -> Part:
        self._count += 1
        if self._count > MAX_PARTS:
            raise AudioError(f"the file is more than {MAX_PARTS} files joined end to end", "file")
        part, self._next_start = _part_at(self._file, self._next_start, self._size)
        return part


def _part_at(file: BinaryIO, start: int, size: int) -> tuple[Part, int]:
    """The part, and where the next one starts."""
    if header := read_wav_header(file, start):
        return _wav_part(file, start, size, header)
    head = _read(file, start, _HEAD_BYTES)
    kind = next((name for name, each in _SIGNATURES.items() if each.pattern.match(head)), None)
    if kind is None:
        end = size
    elif kind == "mp4":
        end = _search(file, max(start + 1, _mp4_end(file, start, size)), size)
    elif kind == "aiff" and (stated := int.from_bytes(head[4:8])):
        end = _search(file, start + 8 + stated, size)
    elif kind == "matroska" and (stated_end := _matroska_end(file, start)):
        end = _search(file, stated_end, size)
    elif kind == "amr":
        end = _search(file, start + 1, size)
    elif kind == "ogg":
        # Each stream of one Ogg file has its own first page, and those come before all others.
        first_pages_bytes = _read(file, start, _SEARCH_BYTES).find(b"OggS\0\0")
        end = _search(file, start + max(1, first_pages_bytes), size, kind)
    else:  # only its own kind is looked for, because its header may quote that of another kind
        end = _search(file, start + 1, size, kind)
    return Part(start, end), end


def _wav_part(file: BinaryIO, start: int, size: int, header: WavHeader) -> tuple[Part, int]:
    if end := header.trusted_end(file, size):
        following = _search(file, end, size)
    else:
        stated_end = header.data_start + header.data_bytes
        end = following = _search(file, header.data_start, size, "wav")
        if stated_end < end and _search(file, stated_end, stated_end + 2) <= stated_end + 1:
            end, following = stated_end, _search(file, stated_end, size)  # another kind follows
    end = header.whole_blocks_end(end)
    if encoding := header.big_endian_encoding:
        raw = RawFormat(encoding, header.sample_rate, header.channels)
        return Part(header.data_start, end, raw, header), following
    return Part(start, end, wav=header), following


def _mp4_end(file: BinaryIO, start: int, size: int) -> int:
    """The end of the last box that belongs to the file at `start`."""
    position = start
    for _ in range(_MAX_MP4_BOXES):
        head = _read(file, position, 16)
        name, length = head[4:8], int.from_bytes(head[:4])
        if not _BOX_NAME.fullmatch(name) or (name == b"ftyp" and position > start):
            return position
        length = int.from_bytes(head[8:]) if length == 1 else length
        if length < 8 or position + length > size:  # the box runs to the end, or is no box
            return position if name != b"mdat" else size
        position += length
    return size


def _matroska_end(file: BinaryIO, start: int) -> int | None:
    """The stated end of the segment. A file that was written as a stream states none."""
    head = _read(file, start, 256)
    at = head.find(b"\x18\x53\x80\x67") + 4
    if not 4 <= at < len(head) - 8 or not head[at]:
        return None
    width = 9 - head[at].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[at : at + width]) & unknown
    return start + at + width + length if 0 < length < unknown else None


def _search(file: BinaryIO, start: int, stop: int, kind: str | None = None) -> int:
    """Where the next file of that kind, or of any kind, begins. `stop` if none does."""
    signatures = [_SIGNATURES[kind]] if kind else _SIGNATURES.values()
    for position in range(start, stop, _SEARCH_BYTES):
        block = _read(file, position, _SEARCH_BYTES + _HEAD_BYTES)
        found = (
            signature.pattern.search(block, magic_at - signature.magic_offset)
            for signature in signatures
            if (magic_at := block.find(signature.magic)) >= 0
        )
        if starts := [match.start() for match in found if match]:
            return min(stop, position + min(starts))
    return stop


def _read(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)
