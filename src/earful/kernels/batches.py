"""Runs work in batches that shrink when a device's memory runs out."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from earful.kernels.interface import Operations

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")


class ShrinkingBatches:
    def __init__(self, operations: Operations, stage: str, limit: int) -> None:
        self._operations, self._stage, self._limit = operations, stage, limit

    def run(self, work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
        """After a failure, batches stay half as large. MemoryError means that one is too many."""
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
            self._limit = len(batch) // 2
            self._operations.rest()
        return results
