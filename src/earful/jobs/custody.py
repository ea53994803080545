"""Which server runs which job. A server holds a file lock for as long as it lives."""

import contextlib
import secrets
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from earful.jobs.database import storage_errors_explained
from earful.jobs.records import NOBODY
from earful.jobs.store import Store


class Custody:
    def __init__(self, store: Store) -> None:
        self.server = secrets.token_hex(8)
        self._store = store
        with storage_errors_explained():
            (store.folder / "servers").mkdir(exist_ok=True)
            self._lock = FileLock(self._lock_path(self.server), thread_local=False)
            self._lock.acquire()

    def share_out(self, has_model: Callable[[str], bool]) -> None:
        """Takes the free jobs whose model this server has, and frees those whose model it lacks."""
        for server in {server for server, _ in self._holdings()} - {self.server, NOBODY}:
            path = self._lock_path(server)
            with (
                storage_errors_explained(),
                contextlib.suppress(Timeout),
                FileLock(path, timeout=0),
            ):
                self._free_orphans(server)
                with contextlib.suppress(OSError):
                    path.unlink()
        for server, model in self._holdings():
            holder = self.server if has_model(model) else NOBODY
            if server in (self.server, NOBODY) and server != holder:
                with self._store.database.transaction() as db:
                    db.execute(
                        "UPDATE jobs SET server = ?, waiting_for = NULL "
                        "WHERE server = ? AND model = ? AND status = 'queued'",
                        (holder, server, model),
                    )

    def _holdings(self) -> list[tuple[str, str]]:
        with self._store.database.transaction(writes=False) as db:
            query = "SELECT DISTINCT server, model FROM jobs WHERE ended_at IS NULL"
            return db.execute(query).fetchall()

    def _free_orphans(self, server: str) -> None:
        """The server is gone. If one of its jobs is still running, it died."""
        for job in self._store.select("status = 'receiving' AND server = ?", server):
            self._store.erase(job.id)  # it was never acknowledged to its client
        with self._store.database.transaction() as db:
            db.execute(
                "UPDATE jobs SET server = ?, status = 'queued', "
                "deaths = deaths + (status = 'running') WHERE ended_at IS NULL AND server = ?",
                (NOBODY, server),
            )

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self._lock.release()
            self._lock_path(self.server).unlink()

    def _lock_path(self, server: str) -> Path:
        return self._store.folder / "servers" / f"{server}.lock"
