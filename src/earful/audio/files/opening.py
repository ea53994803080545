"""Opens audio that is given as a path, as bytes or as a file."""

import contextlib
import io
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from typing import BinaryIO, cast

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


def two_readers(file: BinaryIO) -> tuple[BinaryIO, BinaryIO]:
    """Each has its own position, so that two threads can read the file at once."""
    lock = threading.Lock()
    return cast(BinaryIO, _Reader(file, lock)), cast(BinaryIO, _Reader(file, lock))


class _Reader:
    def __init__(self, file: BinaryIO, lock: threading.Lock) -> None:
        self._file, self._lock, self._position = file, lock, 0

    def read(self, size: int = -1) -> bytes:
        with self._lock:
            self._file.seek(self._position)
            data = self._file.read(size)
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self._lock:
            self._file.seek(self._position)
            self._position = self._file.seek(offset, whence)
        return self._position
