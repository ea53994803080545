"""The threads that decode audio and detect speech. Their number is bounded by the cores."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from earful.host.resources import usable_cores

T = TypeVar("T")


class Readers:
    """A pool of threads at which clients take turns, however much work each has waiting."""

    def __init__(self, threads: int, name: str) -> None:
        self._executor = ThreadPoolExecutor(threads, name)
        self._lock = threading.Lock()
        # The first client in this dictionary has the next turn.
        self._waiting: dict[str, deque[tuple[Future[Any], Callable[[], Any]]]] = {}

    def submit(self, work: Callable[..., T], *arguments: object, client: str = "") -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._waiting.setdefault(client, deque()).append((future, partial(work, *arguments)))
        self._executor.submit(self._take_turn)
        return future

    def _take_turn(self) -> None:
        with self._lock:
            client = next(iter(self._waiting))
            own = self._waiting.pop(client)
            future, work = own.popleft()
            if own:
                self._waiting[client] = own
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)


# Long recordings have threads of their own, so a clip or a live stream never waits behind them.
short_readers = Readers(usable_cores() + 1, "audio")
long_readers = Readers(max(2, usable_cores() // 2), "audio-long")
