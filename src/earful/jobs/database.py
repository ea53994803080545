"""The jobs database: its schema, its versions, and what its failures mean."""

import asyncio
import contextlib
import errno
import json
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from earful.errors import DiskFullError, StorageError
from earful.request.options import keywords_within_limits

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


def _shorten_keywords(db: sqlite3.Connection) -> None:
    """Format 1 had no limit on them, and format 2 kept such requests as they were."""
    for job_id, text in db.execute("SELECT id, request FROM jobs WHERE request != ''").fetchall():
        request = json.loads(text)
        request["options"]["keywords"] = keywords_within_limits(request["options"]["keywords"])
        db.execute("UPDATE jobs SET request = ? WHERE id = ?", (json.dumps(request), job_id))


# Entry N takes a database from version N to N + 1. Released entries never change.
MIGRATIONS: list[list[str | Callable[[sqlite3.Connection], None]]] = [
    [
        """CREATE TABLE jobs (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            owner TEXT NOT NULL,
            server TEXT NOT NULL,
            status TEXT NOT NULL,
            model TEXT NOT NULL,
            request TEXT NOT NULL,
            created_at REAL NOT NULL,
            audio_bytes INTEGER NOT NULL,
            position_s REAL NOT NULL DEFAULT 0,
            duration_s REAL NOT NULL DEFAULT 0,
            deaths INTEGER NOT NULL DEFAULT 0,
            ended_at REAL,
            error TEXT
        )""",
        "CREATE INDEX jobs_by_status ON jobs (status)",
        "CREATE INDEX jobs_by_end ON jobs (ended_at, audio_bytes)",
        "CREATE INDEX jobs_by_owner ON jobs (owner, number)",
        """CREATE TABLE windows (
            job TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
            start_s REAL NOT NULL,
            channel INTEGER NOT NULL,
            samples INTEGER NOT NULL,
            result TEXT NOT NULL,
            PRIMARY KEY (job, start_s, channel)
        )""",
        """CREATE TABLE transcripts (
            job TEXT PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
            transcript TEXT NOT NULL
        )""",
    ],
    [
        "ALTER TABLE jobs ADD COLUMN client TEXT NOT NULL DEFAULT ''",
        "UPDATE jobs SET client = owner",
        "ALTER TABLE jobs ADD COLUMN waiting_for TEXT",
        # A page of the job list may start after a job that has been erased since.
        """CREATE TABLE erased (
            id TEXT PRIMARY KEY,
            number INTEGER NOT NULL,
            owner TEXT NOT NULL,
            erased_at REAL NOT NULL
        )""",
        "CREATE INDEX erased_by_time ON erased (erased_at)",
        # These are large, and so stay out of the jobs' own rows, which are read often.
        """CREATE TABLE known_speakers (
            job TEXT PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
            known TEXT NOT NULL
        )""",
        """CREATE TABLE voices (
            job TEXT PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
            voices TEXT NOT NULL
        )""",
    ],
    [
        """CREATE TABLE segments (
            job TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
            position_s REAL NOT NULL,
            start REAL NOT NULL,
            end REAL NOT NULL,
            text TEXT NOT NULL
        )""",
        "CREATE INDEX segments_by_position ON segments (job, position_s)",
        """INSERT INTO segments
            SELECT job, start_s, json_extract(value, '$.start'), json_extract(value, '$.end'),
                json_extract(value, '$.text') AS text
            FROM windows, json_each(result, '$.segments') WHERE trim(text) != ''
        """,
        _shorten_keywords,
        "ALTER TABLE jobs ADD COLUMN file_name TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE jobs ADD COLUMN metadata TEXT NOT NULL DEFAULT '{}'",
        "ALTER TABLE jobs ADD COLUMN audio_url TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE jobs ADD COLUMN callback TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE jobs ADD COLUMN call_due_at REAL",
        "ALTER TABLE jobs ADD COLUMN call_tries INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE jobs ADD COLUMN call_error TEXT",
        "ALTER TABLE jobs ADD COLUMN share_done REAL NOT NULL DEFAULT 0",
        "UPDATE jobs SET share_done = position_s / duration_s WHERE duration_s > 0",
        "CREATE INDEX jobs_by_call ON jobs (call_due_at)",
    ],
]
_BUSY_TIMEOUT_S = 30
# Not asyncio's own threads: a burst of jobs that wait for the disk would hold up other replies.
_threads = ThreadPoolExecutor(4, "jobs")


async def off_loop(call: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, call, *arguments)


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path

    def prepare(self) -> None:
        """A damaged or newer database is left exactly as it is."""
        with self.transaction() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > len(MIGRATIONS):
                raise StorageError(
                    f"the jobs database is from a newer release of Earful (format {version}; this "
                    f"one reads up to {len(MIGRATIONS)}): upgrade, or use another --data-dir"
                )
            if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(" ".join(verdict.split()))
            for number, steps in enumerate(MIGRATIONS[version:], version + 1):
                for step in steps:
                    db.execute(step) if isinstance(step, str) else step(db)
                db.execute(f"PRAGMA user_version = {number}")

    @contextlib.contextmanager
    def transaction(self, writes: bool = True) -> Iterator[sqlite3.Connection]:
        with storage_errors_explained():
            db = sqlite3.connect(self._path, _BUSY_TIMEOUT_S, isolation_level=None)
            with contextlib.closing(db):
                db.row_factory = sqlite3.Row
                for setting in ("foreign_keys = ON", "secure_delete = ON", "synchronous = EXTRA"):
                    db.execute(f"PRAGMA {setting}")
                db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield db
                db.execute("COMMIT")


@contextlib.contextmanager
def storage_errors_explained() -> Iterator[None]:
    full = DiskFullError("the server's disk has no room for jobs (--data-dir)")
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise full from None
        raise StorageError(f"jobs cannot use --data-dir: {error.strerror or error}") from None
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
            raise full from None
        raise StorageError(f"jobs cannot use their database in --data-dir: {error}") from None
    except sqlite3.DatabaseError as error:
        raise StorageError(
            f"the jobs database in --data-dir is damaged ({error}): restore it, or move it away"
        ) from None
