"""Which server runs which job. A server holds a file lock for as long as it lives."""

import contextlib
import secrets
from collections.abc import Collection
from pathlib import Path

from filelock import FileLock, Timeout

from earful.jobs.database import storage_errors_explained
from earful.jobs.store import Store


class Custody:
    def __init__(self, store: Store) -> None:
        self.server = secrets.token_hex(8)
        self._store = store
        self._has_adopted = False
        with storage_errors_explained():
            (store.folder / "servers").mkdir(exist_ok=True)
            self._lock = FileLock(self._lock_path(self.server), thread_local=False)
            self._lock.acquire()

    def adopt_orphans(self, models: Collection[str]) -> None:
        """Takes over the unfinished jobs of servers that are gone.

        Jobs made for another model are adopted only at start-up, since their own server may just
        be restarting.
        """
        others = self._store.select("ended_at IS NULL AND server != ?", self.server)
        with storage_errors_explained():
            for server in {job.server for job in others}:
                with contextlib.suppress(Timeout), FileLock(self._lock_path(server), timeout=0):
                    self._adopt_from(server, models)
        self._has_adopted = True

    def _adopt_from(self, server: str, models: Collection[str]) -> None:
        for job in self._store.select("ended_at IS NULL AND server = ?", server):
            if job.status == "receiving":  # the job was never acknowledged to its client
                self._store.erase(job.id)
            elif job.model in models or not self._has_adopted:
                self._store.hand_over(job.id, self.server)
        if not self._store.select("ended_at IS NULL AND server = ?", server):
            with contextlib.suppress(OSError):
                self._lock_path(server).unlink()

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self._lock.release()
            self._lock_path(self.server).unlink()

    def _lock_path(self, server: str) -> Path:
        return self._store.folder / "servers" / f"{server}.lock"
