"""The data folder: jobs, their audio and their results. Several servers may share it."""

import asyncio
import json
import os
import secrets
import shutil
import sqlite3
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, TypeVar, TypeVarTuple

from earful.errors import DiskFullError, EarfulError, NotFoundError, quoted
from earful.jobs import records
from earful.jobs.database import Database, storage_errors_explained
from earful.jobs.records import UNFINISHED, Job, Request
from earful.speakers.turns import Voices
from earful.transcript import Segment, Transcript
from earful.window import Window, WindowResult

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_IS_UNFINISHED = f"status IN {UNFINISHED}"
_IS_OWNED = "owner = coalesce(?, owner)"  # no owner stands for the admin, who sees every job
_IS_VISIBLE = f"{_IS_OWNED} AND status != 'receiving'"
_REMEMBER_ERASED_S = 7 * 86_400
# Not asyncio's own threads: a burst of jobs that wait for the disk would hold up other replies.
_threads = ThreadPoolExecutor(4, "jobs")


async def off_loop(call: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, call, *arguments)


class Store:
    """Every call blocks on the disk, so the server makes them through `off_loop`.

    A job's row is written before its audio, and deleted after it. So every audio file of ours has
    a row, and a file without one is left alone.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with storage_errors_explained():
            (folder / "audio").mkdir(0o700, parents=True, exist_ok=True)
            os.close(os.open(folder / "jobs.sqlite", os.O_CREAT | os.O_RDWR, 0o600))
        self.database = Database(folder / "jobs.sqlite")
        self.database.prepare()

    def audio_path(self, job_id: str) -> Path:
        return self.folder / "audio" / job_id

    def open_audio(self, job_id: str) -> BinaryIO:
        try:
            return self.audio_path(job_id).open("rb")
        except FileNotFoundError:
            raise EarfulError("the job's audio is missing from --data-dir") from None

    def check_quota(self, size_bytes: int, quota: int) -> None:
        with self.database.transaction(writes=False) as db:
            _check_quota(db, size_bytes, quota)

    def add(
        self,
        owner: str,
        client: str,
        server: str,
        model: str,
        request: Request,
        audio: BinaryIO,
        quota: int,
    ) -> Job:
        """Returns once the job would survive a power cut."""
        job_id, size_bytes = f"job_{secrets.token_hex(16)}", audio.seek(0, os.SEEK_END)
        known = request.dump_known_speakers()
        size_bytes += len(known)
        with self.database.transaction() as db:
            _check_quota(db, size_bytes, quota)
            db.execute(
                "INSERT INTO jobs (id, owner, client, server, status, model, request, created_at, "
                "audio_bytes) VALUES (?, ?, ?, ?, 'receiving', ?, ?, ?, ?)",
                (job_id, owner, client, server, model, request.dumps(), time.time(), size_bytes),
            )
            if known:
                db.execute("INSERT INTO known_speakers VALUES (?, ?)", (job_id, known))
        try:
            with storage_errors_explained():
                _write_durably(audio, self.audio_path(job_id))
            self._update(job_id, "status = 'queued'", only_if="status = 'receiving'")
        except BaseException:
            self.erase(job_id)
            raise
        return self.get(job_id, owner)

    def get(self, job_id: str, owner: str | None) -> Job:
        found = self.select(f"id = ? AND {_IS_VISIBLE}", job_id, owner)
        if not found:
            raise NotFoundError(f"there is no job {quoted(job_id)}")
        return found[0]

    def page(self, owner: str | None, after: str | None, limit: int) -> list[Job]:
        """Newest first."""
        below = self._number_of(after, owner) if after else float("inf")
        clause = f"{_IS_VISIBLE} AND number < ? ORDER BY number DESC LIMIT ?"
        return self.select(clause, owner, below, limit)

    def _number_of(self, job_id: str, owner: str | None) -> int:
        with self.database.transaction(writes=False) as db:
            for table in ("jobs", "erased"):
                query = f"SELECT number FROM {table} WHERE id = ? AND {_IS_OWNED}"
                if row := db.execute(query, (job_id, owner)).fetchone():
                    return int(row[0])
        raise NotFoundError(f"there is no job {quoted(job_id)}")

    def oldest(self, server: str, for_each_client: int, but: Collection[str]) -> list[Job]:
        """This server's unfinished jobs that are first in their clients' lines."""
        lines = (
            "SELECT number, row_number() OVER (PARTITION BY client ORDER BY number) AS place "
            f"FROM jobs WHERE {_IS_UNFINISHED} AND server = ? "
            "AND id NOT IN (SELECT value FROM json_each(?))"
        )
        clause = f"number IN (SELECT number FROM ({lines}) WHERE place <= ?)"
        return self.select(clause, server, json.dumps(list(but)), for_each_client)

    def select(self, clause: str, *values: object) -> list[Job]:
        with self.database.transaction(writes=False) as db:
            return [Job(**row) for row in db.execute(f"SELECT * FROM jobs WHERE {clause}", values)]

    def hand_over(self, job_id: str, server: str) -> None:
        """Takes a job from a server that is gone. If it is still running, that server died."""
        changes = "server = ?, status = 'queued', deaths = deaths + (status = 'running')"
        self._update(job_id, changes, server)

    def begin(self, job_id: str) -> bool:
        return self._update(job_id, "status = 'running', waiting_for = NULL")

    def pause(self, job_id: str, reason: str | None) -> None:
        self._update(job_id, "status = 'queued', waiting_for = ?", reason)

    def retry(self, job_id: str, server: str) -> bool:
        """False unless the job has failed and still has its audio."""
        changes = "status = 'queued', server = ?, deaths = 0, ended_at = NULL, error = NULL"
        return self._update(job_id, changes, server, only_if="status = 'failed' AND request != ''")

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

    def request(self, job: Job) -> Request:
        return Request.loads(job.request, self._text_of(job.id, "known", "known_speakers"))

    def recall_voices(self, job_id: str) -> Voices | None:
        stored = self._text_of(job_id, "voices", "voices")
        return records.load_voices(stored) if stored else None

    def record_voices(self, job_id: str, voices: Voices) -> None:
        with self.database.transaction() as db:
            if _updated(db, job_id, "deaths = 0"):
                row = (job_id, records.dump_result(voices))
                db.execute("INSERT OR REPLACE INTO voices VALUES (?, ?)", row)

    def segments_so_far(self, job: Job, since_s: float) -> list[Segment]:
        with self.database.transaction(writes=False) as db:
            rows = db.execute(
                "SELECT result FROM windows WHERE job = ? AND start_s >= ? AND start_s < ? "
                "ORDER BY start_s",
                (job.id, since_s, job.position_s),
            ).fetchall()
        return [segment for row in rows for segment in records.load_window(row[0]).segments]

    def finish(self, job_id: str, result: Transcript) -> None:
        stored = records.dump_result(result)
        with self.database.transaction() as db:
            if not _ended(db, job_id, "done"):
                return
            _delete_work(db, job_id)
            db.execute("INSERT INTO transcripts VALUES (?, ?)", (job_id, stored))
        self._delete_audio(job_id)

    def fail(self, job_id: str, error: str, keeps_audio: bool) -> None:
        """With its audio, a job also keeps its request and its finished windows, for a retry."""
        with self.database.transaction() as db:
            if not _ended(db, job_id, "failed", error) or keeps_audio:
                return
            _give_up(db, job_id)
        self._delete_audio(job_id)

    def cancel(self, job_id: str) -> bool:
        """False if the job had ended already."""
        with self.database.transaction() as db:
            if not _ended(db, job_id, "cancelled"):
                return False
            _give_up(db, job_id)
        self._delete_audio(job_id)
        return True

    def transcript(self, job_id: str) -> Transcript:
        if not (stored := self._text_of(job_id, "transcript", "transcripts")):
            raise NotFoundError(f"there is no job {quoted(job_id)}")
        return records.load_transcript(stored)

    def _text_of(self, job_id: str, column: str, table: str) -> str:
        with self.database.transaction(writes=False) as db:
            row = db.execute(f"SELECT {column} FROM {table} WHERE job = ?", (job_id,)).fetchone()
        return str(row[0]) if row else ""

    def erase(self, job_id: str, only_if: str = "1") -> None:
        with self.database.transaction() as db:
            row = f"FROM jobs WHERE id = ? AND {only_if}"
            if db.execute(f"SELECT 1 {row}", (job_id,)).fetchone():
                self.audio_path(job_id).unlink(missing_ok=True)  # first, since the disk may be full
                remember = f"INSERT INTO erased SELECT id, number, owner, ? {row}"
                db.execute(remember, (time.time(), job_id))
                db.execute(f"DELETE {row}", (job_id,))

    def sweep(self, retention_s: float) -> None:
        """Also deletes audio that a server meant to delete when it was killed."""
        is_given_up = "(status != 'failed' OR request = '')"
        for job in self.select(f"ended_at IS NOT NULL AND audio_bytes > 0 AND {is_given_up}"):
            self._delete_audio(job.id)
        for job in self.select("ended_at < ?", time.time() - retention_s):
            self.erase(job.id, only_if="ended_at IS NOT NULL")  # it may have been retried since
        with self.database.transaction() as db:
            forgotten_before = time.time() - _REMEMBER_ERASED_S
            db.execute("DELETE FROM erased WHERE erased_at < ?", (forgotten_before,))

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


def _ended(db: sqlite3.Connection, job_id: str, status: str, error: str | None = None) -> bool:
    changes = "status = ?, error = ?, ended_at = ?, waiting_for = NULL"
    return _updated(db, job_id, changes, status, error, time.time())


def _delete_work(db: sqlite3.Connection, job_id: str) -> None:
    for table in ("windows", "voices", "known_speakers"):
        db.execute(f"DELETE FROM {table} WHERE job = ?", (job_id,))


def _give_up(db: sqlite3.Connection, job_id: str) -> None:
    _delete_work(db, job_id)
    db.execute("UPDATE jobs SET request = '' WHERE id = ?", (job_id,))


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
