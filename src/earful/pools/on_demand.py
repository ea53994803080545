"""A pool whose model can leave memory, and comes back when a window needs it."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import AbstractContextManager
from typing import Literal

from earful.errors import LoadError, UnavailableError, quoted
from earful.host.threads import in_background
from earful.models.store.locate import public_name
from earful.pools.base import Account, Pool
from earful.pools.queue import Ticket
from earful.window import Window, WindowResult

log = logging.getLogger(__name__)

State = Literal["loading", "failed", "loaded", "unloaded"]  # the most noteworthy first
Room = Callable[[], AbstractContextManager[None]]  # waits until there is memory for a load

_RETRY_LOAD_AFTER_S = 2.0  # the Retry-After of a 503


class OnDemandPool:
    """It starts loaded: only a load shows that a model works, and what it can do."""

    def __init__(self, source: str, load: Callable[[], Pool], room: Room) -> None:
        """The caller has made room for this first load."""
        self.name = public_name(source)
        self.source, self._load, self._room = source, load, room
        self._lock = threading.RLock()  # never held while the inner pool takes a window or closes
        pool = load()
        self._pool: Pool | None = pool
        self.capabilities, self.description = pool.capabilities, pool.description
        self.used_at_s = time.monotonic()  # when the last window or load ended
        self._unfinished = 0  # windows, with those that wait for a load
        self._awaiting_load: list[Ticket] = []
        self._is_loading = False
        self._load_failure: str | None = None
        self._retry_at_s = 0.0
        self._stop_reason: str | None = None

    @property
    def state(self) -> State:
        with self._lock:
            if self._is_loading:
                return "loading"
            return "loaded" if self._pool else "failed" if self._load_failure else "unloaded"

    @property
    def is_loaded(self) -> bool:
        return self._pool is not None

    @property
    def read_ahead(self) -> int:
        return pool.read_ahead if (pool := self._pool) else 1

    @property
    def waiting(self) -> int:
        return pool.waiting if (pool := self._pool) else len(self._awaiting_load)

    @property
    def running(self) -> int:
        return pool.running if (pool := self._pool) else 0

    @property
    def failure(self) -> str | None:
        """A failed load does not count. It needs no repair, since a later window tries again."""
        with self._lock:  # an inner pool that is being unloaded would report that as a failure
            return self._stop_reason or (self._pool.failure if self._pool else None)

    def submit(self, window: Window, account: Account) -> "Future[WindowResult]":
        with self._lock:
            self._unfinished += 1
            target = self._pool or self._wait_for_load(Ticket(window, account))
        future = target if isinstance(target, Future) else target.submit(window, account)
        future.add_done_callback(self._note_end)
        return future

    def unload(self) -> bool:
        """False if nothing is loaded, or if a window is under way."""
        with self._lock:
            if self._pool is None or self._unfinished:
                return False
            pool, self._pool = self._pool, None
        pool.close()
        return True

    def close(self) -> None:
        reason = self.failure or "the model was unloaded"
        with self._lock:
            self._stop_reason = reason
            pool, self._pool = self._pool, None
            tickets, self._awaiting_load = self._awaiting_load, []
        for ticket in tickets:
            ticket.settle(UnavailableError(reason))
        if pool:
            pool.close()

    def _wait_for_load(self, ticket: Ticket) -> "Future[WindowResult]":
        if self._stop_reason:
            ticket.settle(UnavailableError(self._stop_reason))
        elif self._load_failure and time.monotonic() < self._retry_at_s:
            ticket.settle(LoadError(self._load_failure, "model"))
        else:
            self._awaiting_load.append(ticket)
            if not self._is_loading:
                self._is_loading = True
                in_background(self._load_again, "load").add_done_callback(self._refuse_if_failed)
        return ticket.future

    def _note_end(self, future: "Future[WindowResult]") -> None:
        with self._lock:
            self._unfinished -= 1
            self._awaiting_load = [t for t in self._awaiting_load if t.future is not future]
            self.used_at_s = time.monotonic()

    def _load_again(self) -> None:
        began_s = time.monotonic()
        with self._room():
            self._take(self._load())
        log.info("loaded %s on demand in %.1f s", quoted(self.name), time.monotonic() - began_s)

    def _take(self, pool: Pool) -> None:
        with self._lock:
            self._pool = None if self._stop_reason else pool
            self._is_loading, self._load_failure = False, None
            self.used_at_s = time.monotonic()
            tickets, self._awaiting_load = self._awaiting_load, []
        for ticket in tickets:
            _tie(ticket.future, pool.submit(ticket.window, ticket.account))
        if self._stop_reason:
            pool.close()

    def _refuse_if_failed(self, loading: "Future[None]") -> None:
        if (error := loading.exception()) is None:
            return
        log.error("loading %s on demand failed: %s", quoted(self.name), error)
        cause = str(error).replace(self.source, self.name)  # without our folders
        failure = f"the model could not be loaded, and will be tried again: {cause}"
        with self._lock:
            self._is_loading, self._load_failure = False, failure
            self._retry_at_s = time.monotonic() + _RETRY_LOAD_AFTER_S
            tickets, self._awaiting_load = self._awaiting_load, []
        for ticket in tickets:
            ticket.settle(LoadError(failure, "model"))


def _tie(outer: "Future[WindowResult]", inner: "Future[WindowResult]") -> None:
    """`outer` ends as `inner` does, and cancelling it cancels `inner`."""

    def pass_on(_: object) -> None:
        with contextlib.suppress(CancelledError, InvalidStateError):  # one of them was cancelled
            if error := inner.exception():
                outer.set_exception(error)
            else:
                outer.set_result(inner.result())

    outer.add_done_callback(lambda _: inner.cancel())
    inner.add_done_callback(pass_on)
