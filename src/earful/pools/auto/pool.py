"""Three pools that look like one."""

import asyncio
import threading
from concurrent.futures import Future
from dataclasses import replace

from earful.errors import UnavailableError
from earful.pools.auto.route import Parts, Route
from earful.pools.base import Account
from earful.window import Window, WindowResult


class AutoPool:
    """Routes run on an event loop of their own, so that no worker waits for another pool's lock."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        _, parakeet, whisper = parts
        self.capabilities = replace(whisper.capabilities, keyword_boosting=True, verbatim=True)
        self.description = f"{parakeet.description}, with {whisper.name} on demand"
        self._lock = threading.Lock()
        self._is_closed = False
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run_loop, name="auto", daemon=True).start()

    @property
    def read_ahead(self) -> int:
        return max(self._parts.parakeet.read_ahead, self._parts.whisper.read_ahead)

    @property
    def waiting(self) -> int:
        return sum(part.waiting for part in self._parts)

    @property
    def running(self) -> int:
        return sum(part.running for part in self._parts)

    @property
    def failure(self) -> str | None:
        return next(filter(None, (part.failure for part in self._parts)), None)

    def submit(self, window: Window, account: Account) -> "Future[WindowResult]":
        with self._lock:
            if not self._is_closed:
                route = Route(self._parts, window, account)
                return asyncio.run_coroutine_threadsafe(route.result(), self._loop)
        refused: Future[WindowResult] = Future()
        refused.set_exception(UnavailableError(self.failure or "the model was unloaded"))
        return refused

    def close(self) -> None:
        with self._lock:
            was_closed, self._is_closed = self._is_closed, True
        if not was_closed:
            for part in self._parts:
                part.close()
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _run_loop(self) -> None:
        self._loop.run_forever()
        if routes := asyncio.all_tasks(self._loop):  # they fail at once, since the parts are closed
            self._loop.run_until_complete(asyncio.wait(routes))
        self._loop.run_until_complete(asyncio.sleep(0))  # hands the last outcomes to their futures
        self._loop.close()
