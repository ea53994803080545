"""Runs work in batches that shrink when a device's memory runs out, and later grow back."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from earful.kernels.interface import Operations

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

_GROW_AFTER_S = 10.0


class ShrinkingBatches:
    def __init__(self, operations: Operations, stage: str, limit: int) -> None:
        self._operations, self._stage, self._limit = operations, stage, limit
        self._full_limit = limit
        self._changed_at_s = 0.0

    def run(self, work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
        """Each failure halves the batch for a while. MemoryError means that one is too many."""
        if time.monotonic() - self._changed_at_s >= _GROW_AFTER_S:
            self._set_limit(min(self._full_limit, 2 * self._limit))
        results: list[R] = []
        while batch := items[: self._limit]:
            try:
                results += work(batch)
                items = items[len(batch) :]
                continue
            except Exception as error:
                if not self._operations.is_out_of_memory(error):
                    raise
            log.warning("out of memory in a batch of %d in the %s", len(batch), self._stage)
            if len(batch) == 1:
                raise MemoryError("the GPU is out of memory")
            self._set_limit(len(batch) // 2)
            self._operations.rest()
        return results

    def _set_limit(self, limit: int) -> None:
        self._limit, self._changed_at_s = limit, time.monotonic()
