"""The files beside the jobs database: each job's audio, and some room that is set aside."""

import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TypeVar

from earful.errors import DiskFullError, EarfulError
from earful.jobs.database import storage_errors_explained

T = TypeVar("T")

_RESERVE_BYTES = 4 << 20  # for SQLite's journal, which holds a copy of whatever is being deleted


class Files:
    def __init__(self, folder: Path) -> None:
        self._audio, self._reserve = folder / "audio", folder / "reserve"
        self._audio.mkdir(0o700, parents=True, exist_ok=True)

    def write_audio(self, job_id: str, source: BinaryIO) -> None:
        source.seek(0)
        with storage_errors_explained(), self.create_audio(job_id) as file:
            shutil.copyfileobj(source, file)
            self.make_lasting(file)

    def create_audio(self, job_id: str) -> BinaryIO:
        return (self._audio / job_id).open("wb")

    def make_lasting(self, audio: BinaryIO) -> None:
        """Returns once the file would survive a power cut."""
        audio.flush()
        os.fsync(audio.fileno())
        if os.name == "posix":  # the file's name must reach the disk too
            folder = os.open(self._audio, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def open_audio(self, job_id: str) -> BinaryIO:
        try:
            return (self._audio / job_id).open("rb")
        except FileNotFoundError:
            raise EarfulError("the job's audio is missing from --data-dir") from None

    def delete_audio(self, job_id: str) -> bool:
        """False if it must be left for later. Windows deletes no file that is open anywhere."""
        with storage_errors_explained(), contextlib.suppress(PermissionError):
            (self._audio / job_id).unlink(missing_ok=True)
            return True
        return False

    def set_room_aside(self) -> None:
        """As much as there is. The bytes are random, since a file system may compress others."""
        with contextlib.suppress(OSError), self._reserve.open("ab") as file:
            file.write(os.urandom(max(0, _RESERVE_BYTES - file.tell())))

    def even_on_a_full_disk(self, job_id: str, delete: Callable[[], T]) -> T:
        """A database needs room even to delete a job. Its audio and the reserve can give that."""
        with contextlib.suppress(DiskFullError):
            return delete()
        try:
            self.delete_audio(job_id)
            with storage_errors_explained():
                self._reserve.unlink(missing_ok=True)
            return delete()
        finally:
            self.set_room_aside()
