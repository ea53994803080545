"""Shows how far a long conversion is: a bar on a terminal, and log lines elsewhere."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator

log = logging.getLogger(__name__)

_LOG_EVERY_S = 5.0


@contextlib.contextmanager
def showing_progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with how much of `total` is done."""
    from rich.console import Console
    from rich.progress import Progress

    is_terminal, logged_at_s = sys.stderr.isatty(), time.monotonic()
    with Progress(console=Console(stderr=True), disable=not is_terminal, transient=True) as bar:
        task = bar.add_task(label, total=total)

        def report(done: int) -> None:
            nonlocal logged_at_s
            bar.update(task, completed=done)
            if not is_terminal and time.monotonic() > logged_at_s + _LOG_EVERY_S:
                logged_at_s = time.monotonic()
                log.info("%s: %d%%", label, 100 * done // total)

        yield report
