"""Undoes a body's Content-Encoding as it streams in."""

import zlib
from collections.abc import Iterator

from earful.errors import OptionError, TooLargeError

_INFLATABLE = ("gzip", "x-gzip", "deflate")
_UNSUPPORTED = ("br", "zstd", "compress")
_GZIP_OR_ZLIB_HEADER = 32 + zlib.MAX_WBITS
# A few bytes can stand for a great many, so the limits are checked after each block of this size.
_BLOCK_BYTES = 256 << 10
_INPUT_BYTES = 16 << 10  # zlib copies the input that it has not used, once for each block
_MAX_MEMBERS = 100_000  # each costs time, even if it is empty; bgzip makes one for every 64 KiB


def is_compressed(content_encoding: str) -> bool:
    """Other values are ignored, since some clients name a character set in this header."""
    coding = content_encoding.strip().lower()
    if coding in _UNSUPPORTED:
        raise OptionError(f"Content-Encoding {coding} is not supported: use gzip, or none")
    return coding in _INFLATABLE


class Inflater:
    def __init__(self) -> None:
        self._member = zlib.decompressobj(_GZIP_OR_ZLIB_HEADER)
        self._member_count = 1

    def blocks(self, chunk: bytes) -> Iterator[bytes]:
        """Some are empty, which gives the caller a chance to pause."""
        for start in range(0, len(chunk), _INPUT_BYTES):
            pending, block = chunk[start : start + _INPUT_BYTES], bytearray()
            while pending or (len(block) == _BLOCK_BYTES and not self._member.eof):
                if len(block) == _BLOCK_BYTES:
                    yield bytes(block)
                    block.clear()
                if self._member.eof:  # gzip files may be joined end to end
                    self._begin_member()
                member = self._member
                try:
                    block += member.decompress(pending, _BLOCK_BYTES - len(block))
                except zlib.error:
                    raise OptionError(
                        "the body is not valid gzip, as its Content-Encoding says it is"
                    ) from None
                pending = member.unused_data if member.eof else member.unconsumed_tail
            yield bytes(block)

    def _begin_member(self) -> None:
        self._member = zlib.decompressobj(_GZIP_OR_ZLIB_HEADER)
        self._member_count += 1
        if self._member_count > _MAX_MEMBERS:
            raise TooLargeError(f"the gzip body has more than {_MAX_MEMBERS} members")

    def finish(self) -> None:
        if not self._member.eof:
            raise OptionError("the gzip body stops before its end")
