"""Writes files so that they appear whole or not at all, even when the process is told to stop."""

import contextlib
import os
import secrets
import shutil
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

_cleanups: set[Callable[[], None]] = set()


@contextlib.contextmanager
def cleaning_up(cleanup: Callable[[], None]) -> Iterator[None]:
    """Has `discard_unfinished` call `cleanup` if the process exits inside this block."""
    _cleanups.add(cleanup)
    try:
        yield
    finally:
        _cleanups.discard(cleanup)


def interrupt_on_sigterm() -> None:
    """Makes SIGTERM act like Ctrl-C. By default it would end the process with no clean-up."""

    def interrupt(_number: int, frame: FrameType | None) -> None:
        # asyncio has its own handler for Ctrl-C. A script's background job has none at all.
        on_ctrl_c = signal.getsignal(signal.SIGINT)
        (on_ctrl_c if callable(on_ctrl_c) else signal.default_int_handler)(signal.SIGINT, frame)

    signal.signal(signal.SIGTERM, interrupt)


def discard_unfinished() -> None:
    """Removes half-written files. Call it before exiting without waiting for other threads."""
    for cleanup in list(_cleanups):
        with contextlib.suppress(OSError):
            cleanup()


@contextlib.contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Gives a path for a file or folder, which becomes `target` if the block succeeds."""
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.partial")
    with cleaning_up(lambda: remove(draft)):
        try:
            yield draft
            os.replace(draft, target)
        finally:
            remove(draft)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
