"""What some replies tell about a recording's file."""

import contextlib
import hashlib
from typing import BinaryIO

from earful.audio.decode import Recording
from earful.request.options import Options

_BLOCK_BYTES = 1 << 20


def digest_and_channels(file: BinaryIO, options: Options) -> tuple[str, int]:
    """Its SHA-256 in hex, and the number of channels that it starts with."""
    digest = hashlib.sha256()
    file.seek(0)
    while block := file.read(_BLOCK_BYTES):
        digest.update(block)
    with contextlib.closing(Recording(file, options)) as recording:
        return digest.hexdigest(), next((len(each) for each in recording if each.size), 1)
