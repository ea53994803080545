"""The process's threads: how many may compute, and starting them when the system may refuse."""

import contextlib
import ctypes
import logging
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from earful.errors import UnavailableError
from earful.host.resources import usable_cores

log = logging.getLogger(__name__)

T = TypeVar("T")

_compute_threads = usable_cores()


def limit_compute_threads(threads: int | None) -> None:
    """Opening a model sets this. The readers and BLAS then keep to its number of threads."""
    global _compute_threads
    _compute_threads = threads or usable_cores()
    for blas in ThreadpoolController().select(user_api="blas").lib_controllers:
        blas.set_num_threads(min(blas.num_threads, _compute_threads))


def compute_threads() -> int:
    return _compute_threads


def in_background(work: Callable[[], T], name: str) -> "Future[T]":
    """In a daemon thread, since an executor's threads would keep the process from exiting."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    try:
        threading.Thread(target=fulfil, args=(future, work), name=name, daemon=True).start()
    except RuntimeError:
        refuse_for_want_of_a_thread(future)
    return future


def fulfil(future: "Future[T]", work: Callable[[], T]) -> None:
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)


def refuse_for_want_of_a_thread(future: "Future[T]") -> None:
    cause = "a thread cannot be started: the process is at its limit of memory or of threads"
    log.error(cause)
    future.set_exception(UnavailableError(cause))


def in_forked_child(repair: Callable[[], object]) -> None:
    """A child inherits its parent's locks and counts, but not the threads that would undo them."""
    if hasattr(os, "register_at_fork"):  # Windows cannot fork
        os.register_at_fork(after_in_child=repair)


def lock_free_in_children() -> "threading.Lock":
    lock = threading.Lock()
    in_forked_child(lambda: lock.release() if lock.locked() else None)
    return lock


# How many threads compute right now. The kernels' helpers read it, and fill only the other cores.
busy_threads = ctypes.c_int64()
_busy_lock = lock_free_in_children()
in_forked_child(lambda: setattr(busy_threads, "value", 0))


@contextlib.contextmanager
def computing(is_computing: bool = True) -> Iterator[None]:
    """Counts this thread as busy. Within that, False leaves it out while it waits."""
    change = 1 if is_computing else -1
    with _busy_lock:
        busy_threads.value += change
    try:
        yield
    finally:
        with _busy_lock:
            busy_threads.value -= change


class _OwnFlags(threading.local):
    def __init__(self) -> None:
        self.may_skip_pauses = ctypes.c_bool()


_own_flags = _OwnFlags()


def own_leave_to_skip_pauses() -> ctypes.c_bool:
    """While it is set, this thread's kernels run through the pauses of planned work.

    They read it with no lock, so another thread can clear it to get this one back soon.
    """
    return _own_flags.may_skip_pauses
