"""A pool of threads at which clients take turns, however much work each has waiting."""

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, TypeVar

from earful.host.threads import computing, fulfil, in_forked_child, refuse_for_want_of_a_thread
from earful.host.turns import Turns

T = TypeVar("T")
Count = int | Callable[[], int]  # a function is asked again for each piece of work


class _Task(NamedTuple):
    client: str
    future: Future[Any]
    work: Callable[[], Any]


class Readers:
    def __init__(self, threads: Count, name: str, threads_a_client: Count | None = None) -> None:
        self._threads, self._name = threads, name
        self._threads_a_client = threads_a_client or threads
        self._start_afresh()
        in_forked_child(self._start_afresh)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._waiting = Turns[_Task](lambda task: (task.client,))
        self._running: Counter[str] = Counter()
        self._executors: dict[int, ThreadPoolExecutor] = {}  # at most one, by its size

    @property
    def threads(self) -> int:
        return _now(self._threads)

    def submit(self, work: Callable[..., T], *arguments: object, client: str = "") -> Future[T]:
        task, threads = _Task(client, Future(), partial(work, *arguments)), self.threads
        with self._lock:
            if threads not in self._executors:
                self._executors = {threads: ThreadPoolExecutor(threads, self._name)}
            try:
                self._executors[threads].submit(self._take_turns)
                self._waiting.add(task)
            except RuntimeError:
                refuse_for_want_of_a_thread(task.future)
        return task.future

    def _take_turns(self) -> None:
        while self._take_turn():
            pass

    def _take_turn(self) -> bool:
        """False if no work is left but that of clients who have all the threads that they may."""
        with self._lock:
            limit = _now(self._threads_a_client)
            free = (each for each in self._waiting.heads() if self._running[each.client] < limit)
            if (task := next(free, None)) is None:
                return False
            self._waiting.remove(task)
            self._running[task.client] += 1
        if task.future.set_running_or_notify_cancel():
            with computing():
                fulfil(task.future, task.work)
        with self._lock:
            self._running -= Counter([task.client])
        return True


def _now(count: Count) -> int:
    return count() if callable(count) else count
