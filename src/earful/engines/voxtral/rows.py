"""Gives each window a cache row, and best one that has begun its work.

Realtime is causal: a position depends only on the audio up to it. So whatever a row has computed
stays true for a later window that begins with the same audio. That is the silence before every
window, and all of a live stream's earlier speech. Reuse saves time, and never changes a result.
"""

import time
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from earful.window import Floats, Window

T = TypeVar("T")

_FORGOTTEN_AFTER_S = 30.0  # a stream that has sent nothing for this long has ended its turn
_NO_AUDIO = np.zeros(0, np.float32)


@dataclass(eq=False)
class Row(Generic[T]):
    index: int
    done: list[T] = field(default_factory=list)  # what each position in its caches gave
    stream: str = ""
    samples: Floats = field(default_factory=lambda: _NO_AUDIO)  # of its stream's last window
    delay: int = 0  # with which it was computed
    left_at_s: float = 0.0


class Shelf(Generic[T]):
    """The rows that no window is using."""

    def __init__(self, rows: int) -> None:
        self._rows = [Row[T](index) for index in range(rows)]

    def take(self, window: Window) -> tuple[Row[T], int]:
        """Also gives how many samples the window shares with the one that had the row before.

        Low rows go first, since a row takes memory only once it has been used.
        """
        for row in self._rows:
            if row.left_at_s < time.monotonic() - _FORGOTTEN_AFTER_S:
                row.stream, row.samples = "", _NO_AUDIO
        own = [row for row in self._rows if window.stream and row.stream == window.stream]
        free = [row for row in self._rows if not row.stream]
        row = min(own or free, key=lambda row: row.index, default=self._rows[0])  # or the oldest
        self._rows.remove(row)
        shared = _shared_length(row.samples, window.samples) if own else 0
        row.stream, row.samples = window.stream, window.samples if window.stream else _NO_AUDIO
        return row, shared

    def put_back(self, row: Row[T]) -> None:
        row.left_at_s = time.monotonic()
        self._rows.append(row)


def _shared_length(first: Floats, second: Floats) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length
