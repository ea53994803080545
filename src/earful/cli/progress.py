"""A batch's progress bar, shown only on a terminal."""

import os
import sys
import time
from collections.abc import Sequence
from typing import Self

from rich import progress
from rich.console import Console


class BatchProgress:
    """Each file counts by its size in bytes, since its duration is unknown until it is opened."""

    def __init__(self, sources: Sequence[str]) -> None:
        self._sizes = {s: max(1, os.path.getsize(s) if os.path.isfile(s) else 1) for s in sources}
        self._shares = dict.fromkeys(sources, 0.0)
        self._positions_s = dict.fromkeys(sources, 0.0)
        self._audio_s = 0.0
        self._began_s = time.monotonic()
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.description}"),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=Console(stderr=True),
            disable=not sys.stderr.isatty(),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
            speed_estimate_period=300,
        )
        self._task = self._bar.add_task("", total=sum(self._sizes.values()))

    def advance(self, source: str, share_done: float, position_s: float = 0.0) -> None:
        self._audio_s += max(0.0, position_s - self._positions_s[source])
        self._positions_s[source] = max(position_s, self._positions_s[source])
        gained = (share_done - self._shares[source]) * self._sizes[source]
        self._shares[source] = share_done
        speed = self._audio_s / max(1e-3, time.monotonic() - self._began_s)
        self._bar.update(self._task, advance=gained, description=f"{speed:.1f}x real time")

    def finish(self, source: str) -> None:
        self.advance(source, 1.0)

    def write(self, text: str | bytes) -> None:
        """Writes to standard output. The bar is hidden meanwhile, so that the two do not mix."""
        self._bar.stop()
        content = text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        self._bar.start()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()
