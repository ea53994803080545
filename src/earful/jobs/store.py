"""The data folder: jobs, their audio and their results. Several servers may share it."""

import contextlib
import json
import math
import os
import secrets
import sqlite3
import time
from collections.abc import Collection, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

from earful.errors import DiskFullError, NotFoundError, StorageError, quoted
from earful.jobs import records
from earful.jobs.database import Database, storage_errors_explained
from earful.jobs.files import Files
from earful.jobs.records import NOBODY, UNFINISHED, Job, Order, Request
from earful.recognition.recognised import Recognised
from earful.speakers.turns import Voices
from earful.transcript import Segment, Transcript
from earful.window import Span, Window

_IS_UNFINISHED = f"status IN {UNFINISHED}"
_IS_OWNED = "owner = coalesce(?, owner)"  # no owner stands for the admin, who sees every job
_IS_VISIBLE = f"{_IS_OWNED} AND status != 'receiving'"
_IS_IN_SPAN = "job = ? AND position_s >= ? AND position_s < ?"
_WORK = ("windows", "segments", "voices", "known_speakers")  # tables that a done job has no use for
_REMEMBER_ERASED_S = 7 * 86_400


class Store:
    """Every call blocks on the disk, so the server makes them through `off_loop`.

    A job's row is written before its audio, and deleted after it. So every audio file of ours has
    a row, and a file without one is left alone.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with storage_errors_explained():
            self.files = Files(folder)
            os.close(os.open(folder / "jobs.sqlite", os.O_CREAT | os.O_RDWR, 0o600))
        self.database = Database(folder / "jobs.sqlite")
        self.database.prepare()
        self.files.set_room_aside()

    def check_quota(self, size_bytes: int, quota: int) -> None:
        with self.database.transaction(writes=False) as db:
            _check_quota(db, size_bytes, quota)

    def add(
        self, order: Order, server: str, request: Request, audio: BinaryIO | None, quota: int
    ) -> Job:
        """Returns once the job would survive a power cut. Without audio, its order has a URL."""
        job_id, known = f"job_{secrets.token_hex(16)}", request.dump_known_speakers()
        size_bytes = len(known) + (audio.seek(0, os.SEEK_END) if audio else 0)
        row = asdict(order) | {
            "id": job_id, "server": server, "status": "receiving", "request": request.dumps(),
            "created_at": time.time(), "audio_bytes": size_bytes,
        }  # fmt: skip
        with self.database.transaction() as db:
            _check_quota(db, size_bytes, quota)
            db.execute(f"INSERT INTO jobs ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
            if known:
                db.execute("INSERT INTO known_speakers VALUES (?, ?)", (job_id, known))
        try:
            if audio:
                self.files.write_audio(job_id, audio)
            self.update(job_id, "status = 'queued'", only_if="status = 'receiving'")
        except BaseException:
            self.erase(job_id)
            raise
        return self.get(job_id, order.owner)

    def claim_room(self, job_id: str, size_bytes: int, quota: float) -> bool:
        """For audio that is being fetched. False if the job has ended meanwhile."""
        known = "(SELECT total(length(known)) FROM known_speakers WHERE job = id)"
        with self.database.transaction() as db:
            is_wanted = _updated(db, job_id, f"audio_bytes = ? + {known}", size_bytes)
            _check_quota(db, 0, quota)
        return is_wanted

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

    def begin(self, job: Job) -> bool:
        """False if the job has ended, or has been moved, since it was chosen."""
        changes = "status = 'running', waiting_for = NULL"
        is_unchanged = f"{_IS_UNFINISHED} AND server = ? AND model = ?"
        return self.update(job.id, changes, job.server, job.model, only_if=is_unchanged)

    def pause(self, job_id: str, reason: str | None) -> None:
        self.update(job_id, "status = 'queued', waiting_for = ?", reason)

    def retry(self, job_id: str) -> bool:
        """False unless the job has failed and still has its audio."""
        changes = (
            "status = 'queued', server = ?, deaths = 0, ended_at = NULL, error = NULL, "
            "call_due_at = NULL, call_tries = 0, call_error = NULL"
        )
        return self.update(job_id, changes, NOBODY, only_if="status = 'failed' AND request != ''")

    def move(self, job_id: str, model: str, request: Request) -> bool:
        """Starts the job afresh on another model. False if it is running, or its audio is gone."""
        changes = (
            "model = ?, request = ?, server = ?, position_s = 0, share_done = 0, waiting_for = NULL"
        )
        at_rest = "status IN ('queued', 'failed') AND request != ''"
        with self.database.transaction() as db:
            if not _updated(db, job_id, changes, model, request.dumps(), NOBODY, only_if=at_rest):
                return False
            _delete_work(db, job_id, ("windows", "segments"))
        return True

    def advance(
        self,
        job_id: str,
        span: Span,
        duration_s: float,
        share_done: float,
        segments: Iterable[Segment],
    ) -> bool:
        """Stores the text that became final while the job's position went through `span`.

        Each segment is filed inside the span, so that a client who follows the position gets it
        once. False if the job has ended meanwhile, as when another server cancelled it.
        """
        start_s, end_s = span
        last_s = math.nextafter(end_s, 0)
        rows = [
            (job_id, max(start_s, min(s.start, last_s)), s.start, s.end, s.text) for s in segments
        ]
        changes = "position_s = max(position_s, ?), duration_s = ?, share_done = max(share_done, ?)"
        with self.database.transaction() as db:
            if not _updated(db, job_id, changes, end_s, duration_s, share_done):
                return False
            if start_s < end_s:  # a job that has resumed passes through its spans again
                db.execute(f"DELETE FROM segments WHERE {_IS_IN_SPAN}", (job_id, *span))
                db.executemany("INSERT INTO segments VALUES (?, ?, ?, ?, ?)", rows)
        return True

    def recall(self, job_id: str, window: Window) -> Recognised | None:
        with self.database.transaction(writes=False) as db:
            row = db.execute(
                "SELECT result FROM windows "
                "WHERE job = ? AND start_s = ? AND channel = ? AND samples = ?",
                (job_id, window.offset_s, window.channel, len(window.samples)),
            ).fetchone()
        return records.load_result(Recognised, row[0]) if row else None

    def record(self, job_id: str, window: Window, result: Recognised) -> None:
        place = (job_id, window.offset_s, window.channel, len(window.samples))
        with self.database.transaction() as db:
            if _updated(db, job_id, "deaths = 0"):
                row = (*place, records.dump_result(result))
                db.execute("INSERT OR REPLACE INTO windows VALUES (?, ?, ?, ?, ?)", row)

    def request(self, job: Job) -> Request:
        return Request.loads(job.request, self._text_of(job.id, "known", "known_speakers"))

    def recall_voices(self, job_id: str) -> Voices | None:
        stored = self._text_of(job_id, "voices", "voices")
        return records.load_result(Voices, stored) if stored else None

    def record_voices(self, job_id: str, voices: Voices) -> None:
        with self.database.transaction() as db:
            if _updated(db, job_id, "deaths = 0"):
                row = (job_id, records.dump_result(voices))
                db.execute("INSERT OR REPLACE INTO voices VALUES (?, ?)", row)

    def segments_so_far(self, job: Job, since_s: float) -> list[dict[str, Any]]:
        query = (
            f"SELECT start, end, text FROM segments WHERE {_IS_IN_SPAN} ORDER BY position_s, rowid"
        )
        with self.database.transaction(writes=False) as db:
            return [dict(row) for row in db.execute(query, (job.id, since_s, job.position_s))]

    def finish(self, job_id: str, result: Transcript) -> None:
        stored = records.dump_result(result)
        with self.database.transaction() as db:
            if not _ended(db, job_id, "done"):
                return
            _delete_work(db, job_id)
            db.execute("INSERT INTO transcripts VALUES (?, ?)", (job_id, stored))
        self.delete_unwanted_audio()

    def fail(self, job_id: str, error: str, keeps_audio: bool) -> None:
        """With its audio, a job also keeps its request and its finished windows, for a retry."""
        with self.database.transaction() as db:
            if _ended(db, job_id, "failed", error) and not keeps_audio:
                _give_up(db, job_id)

    def cancel(self, job_id: str) -> bool:
        """False if the job had ended already."""

        def cancel() -> bool:
            with self.database.transaction() as db:
                if has_ended := _ended(db, job_id, "cancelled"):
                    _give_up(db, job_id)
            return has_ended

        return self.files.even_on_a_full_disk(job_id, cancel)

    def transcript(self, job_id: str) -> Transcript:
        if not (stored := self._text_of(job_id, "transcript", "transcripts")):
            raise NotFoundError(f"there is no job {quoted(job_id)}")
        return records.load_result(Transcript, stored)

    def _text_of(self, job_id: str, column: str, table: str) -> str:
        with self.database.transaction(writes=False) as db:
            row = db.execute(f"SELECT {column} FROM {table} WHERE job = ?", (job_id,)).fetchone()
        return str(row[0]) if row else ""

    def erase(self, job_id: str, only_if: str = "1") -> None:
        def erase() -> None:
            with self.database.transaction() as db:
                row = f"FROM jobs WHERE id = ? AND {only_if}"
                if not db.execute(f"SELECT 1 {row}", (job_id,)).fetchone():
                    return
                if not self.files.delete_audio(job_id):
                    raise StorageError("a job's audio in --data-dir is in use, or is protected")
                remember = f"INSERT INTO erased SELECT id, number, owner, ? {row}"
                db.execute(remember, (time.time(), job_id))
                db.execute(f"DELETE {row}", (job_id,))

        self.files.even_on_a_full_disk(job_id, erase)

    def delete_unwanted_audio(self) -> None:
        """That of jobs which have ended, and cannot be retried."""
        is_given_up = "(status != 'failed' OR request = '')"
        for job in self.select(f"ended_at IS NOT NULL AND audio_bytes > 0 AND {is_given_up}"):
            if self.files.delete_audio(job.id):
                with contextlib.suppress(DiskFullError):  # the next sweep notes it
                    self.update(job.id, "audio_bytes = 0", only_if="ended_at IS NOT NULL")

    def sweep(self, retention_s: float) -> None:
        self.delete_unwanted_audio()
        for job in self.select("ended_at < ? AND call_due_at IS NULL", time.time() - retention_s):
            self.erase(job.id, only_if="ended_at IS NOT NULL")  # it may have been retried since
        with self.database.transaction() as db:
            forgotten_before = time.time() - _REMEMBER_ERASED_S
            db.execute("DELETE FROM erased WHERE erased_at < ?", (forgotten_before,))

    def update(
        self, job_id: str, changes: str, *values: object, only_if: str = _IS_UNFINISHED
    ) -> bool:
        with self.database.transaction() as db:
            return _updated(db, job_id, changes, *values, only_if=only_if)


def _check_quota(db: sqlite3.Connection, size_bytes: int, quota: float) -> None:
    if db.execute("SELECT total(audio_bytes) FROM jobs").fetchone()[0] + size_bytes > quota:
        raise DiskFullError(f"jobs' audio would take more than {quota} bytes (--job-quota)")


def _ended(db: sqlite3.Connection, job_id: str, status: str, error: str | None = None) -> bool:
    """The one statement that ends a job also makes its callback due, so no crash can lose that."""
    changes = (
        "status = ?, error = ?, ended_at = ?, waiting_for = NULL, "
        "call_due_at = iif(callback = '', NULL, ?)"
    )
    return _updated(db, job_id, changes, status, error, now := time.time(), now)


def _delete_work(db: sqlite3.Connection, job_id: str, tables: Iterable[str] = _WORK) -> None:
    for table in tables:
        db.execute(f"DELETE FROM {table} WHERE job = ?", (job_id,))


def _give_up(db: sqlite3.Connection, job_id: str) -> None:
    _delete_work(db, job_id)
    db.execute("UPDATE jobs SET request = '', audio_url = '' WHERE id = ?", (job_id,))


def _updated(
    db: sqlite3.Connection,
    job_id: str,
    changes: str,
    *values: object,
    only_if: str = _IS_UNFINISHED,
) -> bool:
    """`values` are for the marks in `changes`, and then for those in `only_if`."""
    statement = f"UPDATE jobs SET {changes} WHERE {only_if} AND id = ?"
    return db.execute(statement, (*values, job_id)).rowcount > 0
