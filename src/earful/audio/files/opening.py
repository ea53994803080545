"""Opens audio that is given as a path, as bytes or as a file."""

import contextlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import BinaryIO

from earful.errors import AudioError, quoted


@contextlib.contextmanager
def open_audio(audio: str | os.PathLike[str] | bytes | BinaryIO) -> Iterator[BinaryIO]:
    """A seekable file. A pipe is spooled first."""
    with contextlib.ExitStack() as stack:
        if isinstance(audio, bytes | bytearray | memoryview):
            file: BinaryIO = io.BytesIO(audio)
        elif isinstance(audio, str | os.PathLike):
            try:
                file = stack.enter_context(open(audio, "rb"))
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", error)
                raise AudioError(f"cannot open {quoted(audio, 200)}: {cause}", "file") from None
        elif hasattr(audio, "read"):
            file = audio
        else:
            raise AudioError(
                f"audio must be a path, bytes, an open file or an array, not {type(audio).__name__}"
            )
        if not file.seekable():
            spool = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, spool)
            file = spool
        yield file
