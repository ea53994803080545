"""Long work as a generator, so that it can be paused, dropped, and spread over threads."""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeAlias, TypeVar

from earful.host.threads import fulfil

T = TypeVar("T")

# It yields wherever it may be paused. If it yields a future, it must be paused until that is done.
Steps: TypeAlias = Generator["Future[Any] | None", None, T]


class Workers(NamedTuple):
    submit: "Callable[[Callable[[], Any]], Future[Any]]"
    threads: int


def _run_now(work: Callable[[], T]) -> "Future[T]":
    future: Future[T] = Future()
    fulfil(future, work)
    return future


AT_ONCE = Workers(_run_now, threads=1)  # on the thread that takes the steps


def awaited(future: "Future[T]") -> Steps[T]:
    yield None if future.done() else future
    return future.result()


def result_of(steps: Steps[T]) -> T:
    """Takes all the steps, with no pause."""
    try:
        while True:
            next(steps)
    except StopIteration as finished:
        result: T = finished.value
        return result
