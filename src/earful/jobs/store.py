"""The data folder: jobs, their audio and their results. Several servers may share it."""

import os
import secrets
import shutil
import sqlite3
import time
from pathlib import Path
from typing import BinaryIO

from earful.errors import DiskFullError, NotFoundError, quoted
from earful.jobs import records
from earful.jobs.database import Database, storage_errors_explained
from earful.jobs.records import UNFINISHED, Job, Request
from earful.transcript import Segment, Transcript
from earful.window import Window, WindowResult

_IS_UNFINISHED = f"status IN {UNFINISHED}"
_IS_VISIBLE = "owner = ? AND status != 'receiving'"


class Store:
    """Every call blocks on the disk. Audio is written after its row and deleted before it, so a
    file with no row is never ours to delete."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with storage_errors_explained():
            (folder / "audio").mkdir(0o700, parents=True, exist_ok=True)
            os.close(os.open(folder / "jobs.sqlite", os.O_CREAT | os.O_RDWR, 0o600))
        self.database = Database(folder / "jobs.sqlite")
        self.database.prepare()

    def audio_path(self, job_id: str) -> Path:
        return self.folder / "audio" / job_id

    def check_quota(self, size_bytes: int, quota: int) -> None:
        with self.database.transaction(writes=False) as db:
            _check_quota(db, size_bytes, quota)

    def add(
        self, owner: str, server: str, model: str, request: Request, audio: BinaryIO, quota: int
    ) -> Job:
        """Returns once the job would survive a power cut."""
        job_id, size_bytes = f"job_{secrets.token_hex(16)}", audio.seek(0, os.SEEK_END)
        with self.database.transaction() as db:
            _check_quota(db, size_bytes, quota)
            db.execute(
                "INSERT INTO jobs (id, owner, server, status, model, request, created_at, "
                "audio_bytes) VALUES (?, ?, ?, 'receiving', ?, ?, ?, ?)",
                (job_id, owner, server, model, request.dumps(), time.time(), size_bytes),
            )
        try:
            with storage_errors_explained():
                _write_durably(audio, self.audio_path(job_id))
            self._update(job_id, "status = 'queued'", only_if="status = 'receiving'")
        except BaseException:
            self.erase(job_id)
            raise
        return self.get(job_id, owner)

    def get(self, job_id: str, owner: str) -> Job:
        found = self.select(f"id = ? AND {_IS_VISIBLE}", job_id, owner)
        if not found:
            raise NotFoundError(f"there is no job {quoted(job_id)}")
        return found[0]

    def page(self, owner: str, after: str | None, limit: int) -> list[Job]:
        """Newest first."""
        below = self.get(after, owner).number if after else float("inf")
        clause = f"{_IS_VISIBLE} AND number < ? ORDER BY number DESC LIMIT ?"
        return self.select(clause, owner, below, limit)

    def select(self, clause: str, *values: object) -> list[Job]:
        with self.database.transaction(writes=False) as db:
            return [Job(**row) for row in db.execute(f"SELECT * FROM jobs WHERE {clause}", values)]

    def hand_over(self, job_id: str, server: str) -> None:
        """From a server that is gone. One that stopped in good order left no job running."""
        changes = "server = ?, status = 'queued', deaths = deaths + (status = 'running')"
        self._update(job_id, changes, server)

    def begin(self, job_id: str) -> bool:
        return self._update(job_id, "status = 'running'")

    def pause(self, job_id: str) -> None:
        self._update(job_id, "status = 'queued'")

    def advance(self, job_id: str, position_s: float, duration_s: float) -> bool:
        """False if the job has ended meanwhile, as when another server cancelled it."""
        changes = "position_s = max(position_s, ?), duration_s = ?"
        return self._update(job_id, changes, position_s, duration_s)

    def recall(self, job_id: str, window: Window) -> WindowResult | None:
        with self.database.transaction(writes=False) as db:
            row = db.execute(
                "SELECT result FROM windows "
                "WHERE job = ? AND start_s = ? AND channel = ? AND samples = ?",
                (job_id, window.offset_s, window.channel, len(window.samples)),
            ).fetchone()
        return records.load_window(row[0]) if row else None

    def record(self, job_id: str, window: Window, result: WindowResult) -> None:
        place = (job_id, window.offset_s, window.channel, len(window.samples))
        with self.database.transaction() as db:
            if _updated(db, job_id, "deaths = 0"):
                row = (*place, records.dump_result(result))
                db.execute("INSERT OR REPLACE INTO windows VALUES (?, ?, ?, ?, ?)", row)

    def segments_so_far(self, job: Job, since_s: float) -> list[Segment]:
        with self.database.transaction(writes=False) as db:
            rows = db.execute(
                "SELECT result FROM windows WHERE job = ? AND start_s >= ? AND start_s < ? "
                "ORDER BY start_s",
                (job.id, since_s, job.position_s),
            ).fetchall()
        return [segment for row in rows for segment in records.load_window(row[0]).segments]

    def end(
        self, job_id: str, status: str, error: str | None = None, result: Transcript | None = None
    ) -> bool:
        """False if it had ended already."""
        stored = result and records.dump_result(result)
        with self.database.transaction() as db:
            changes = "status = ?, error = ?, ended_at = ?"
            if not _updated(db, job_id, changes, status, error, time.time()):
                return False
            db.execute("DELETE FROM windows WHERE job = ?", (job_id,))
            if stored:
                db.execute("INSERT INTO transcripts VALUES (?, ?)", (job_id, stored))
            else:
                db.execute("UPDATE jobs SET request = '' WHERE id = ?", (job_id,))
        self._delete_audio(job_id)
        return True

    def transcript(self, job_id: str) -> Transcript:
        with self.database.transaction(writes=False) as db:
            row = db.execute(
                "SELECT transcript FROM transcripts WHERE job = ?", (job_id,)
            ).fetchone()
        if row is None:
            raise NotFoundError(f"there is no job {quoted(job_id)}")
        return records.load_transcript(row[0])

    def erase(self, job_id: str) -> None:
        with storage_errors_explained():
            self.audio_path(job_id).unlink(missing_ok=True)
        with self.database.transaction() as db:
            db.execute("DELETE FROM jobs WHERE id = ?", (job_id,))

    def sweep(self, retention_s: float) -> None:
        for job in self.select("ended_at IS NOT NULL AND audio_bytes > 0"):
            self._delete_audio(job.id)
        for job in self.select("ended_at < ?", time.time() - retention_s):
            self.erase(job.id)

    def _delete_audio(self, job_id: str) -> None:
        with storage_errors_explained():
            self.audio_path(job_id).unlink(missing_ok=True)
        self._update(job_id, "audio_bytes = 0", only_if="ended_at IS NOT NULL")

    def _update(
        self, job_id: str, changes: str, *values: object, only_if: str = _IS_UNFINISHED
    ) -> bool:
        with self.database.transaction() as db:
            return _updated(db, job_id, changes, *values, only_if=only_if)


def _check_quota(db: sqlite3.Connection, size_bytes: int, quota: int) -> None:
    if db.execute("SELECT total(audio_bytes) FROM jobs").fetchone()[0] + size_bytes > quota:
        raise DiskFullError(f"jobs' audio would take more than {quota} bytes (--job-quota)")


def _updated(
    db: sqlite3.Connection,
    job_id: str,
    changes: str,
    *values: object,
    only_if: str = _IS_UNFINISHED,
) -> bool:
    statement = f"UPDATE jobs SET {changes} WHERE id = ? AND {only_if}"
    return db.execute(statement, (*values, job_id)).rowcount > 0


def _write_durably(source: BinaryIO, path: Path) -> None:
    source.seek(0)
    with path.open("xb") as file:
        shutil.copyfileobj(source, file)
        file.flush()
        os.fsync(file.fileno())
    if os.name == "posix":  # the file's name must reach the disk too
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
