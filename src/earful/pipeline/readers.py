"""The threads that decode audio and detect speech. Their number is bounded by the cores."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from earful.host.resources import usable_cores

T = TypeVar("T")


class Readers:
    """A pool of threads at which clients take turns, however much work each has waiting."""

    def __init__(self, threads: int, name: str, threads_a_client: int | None = None) -> None:
        self._executor = ThreadPoolExecutor(threads, name)
        self._threads_a_client = threads_a_client or threads
        self._running: Counter[str] = Counter()
        self._lock = threading.Lock()
        # The first client in this dictionary has the next turn.
        self._waiting: dict[str, deque[tuple[Future[Any], Callable[[], Any]]]] = {}

    def submit(self, work: Callable[..., T], *arguments: object, client: str = "") -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._waiting.setdefault(client, deque()).append((future, partial(work, *arguments)))
        self._executor.submit(self._take_turns)
        return future

    def _take_turns(self) -> None:
        while self._take_turn():
            pass

    def _take_turn(self) -> bool:
        """False if no work is left but that of clients who have all the threads that they may."""
        with self._lock:
            free = (each for each in self._waiting if self._running[each] < self._threads_a_client)
            if (client := next(free, None)) is None:
                return False
            self._running[client] += 1
            own = self._waiting.pop(client)
            future, work = own.popleft()
            if own:
                self._waiting[client] = own
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
        with self._lock:
            self._running -= Counter([client])
        return True


# One client's flood of files must leave cores for decoding the other clients' windows.
_THREADS_A_CLIENT = max(1, usable_cores() // 2)
# Long recordings have threads of their own, so a clip or a live stream never waits behind them.
short_readers = Readers(usable_cores() + 1, "audio", _THREADS_A_CLIENT)
long_readers = Readers(max(2, usable_cores() // 2), "audio-long", _THREADS_A_CLIENT)
# Telling voices apart costs far more than decoding does, and must not hold that up.
voice_readers = Readers(max(1, usable_cores() // 2), "voices")
