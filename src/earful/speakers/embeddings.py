"""Embeds many short pieces of speech, in batches.

A run of the model has a fixed cost as large as that of half a second of speech. But it can share
that only among pieces of one length, since padding would change their vectors. So each piece loses
a few steps at its end, where it is quiet anyway, and waits for others of the same length.
"""

from collections import defaultdict, deque
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

import numpy as np

from earful.host.steps import Steps, Workers, awaited
from earful.speakers import features
from earful.speakers.networks import Embedder
from earful.window import Floats

_LENGTH_STEP = 8  # in steps of the filter bank, like the next
_FULL_BATCH = 320  # more would gain little, and take more memory


class Embedded(NamedTuple):
    vector: Floats
    is_narrow_band: bool


class Embeddings:
    """The batches depend only on the order of the pieces, and so do the results."""

    def __init__(self, embedder: Embedder, workers: Workers) -> None:
        self._embedder, self._workers = embedder, workers
        self._count = 0
        self._waiting = defaultdict[int, dict[int, Floats]](dict)  # by length, then by number
        self._coming: deque[Future[dict[int, Embedded]]] = deque()
        self._found: dict[int, Embedded] = {}

    def add(self, samples: Floats) -> Steps[None]:
        length = features.steps_in(len(samples)) // _LENGTH_STEP * _LENGTH_STEP
        self._waiting[length][self._count] = samples[: features.samples_in(length)]
        self._count += 1
        if length * len(self._waiting[length]) >= _FULL_BATCH:
            yield from self._begin(length)

    def finish(self) -> Steps[list[Embedded]]:
        """One for each piece, in order."""
        for length in list(self._waiting):
            yield from self._begin(length)
        yield from self._take(leaving=0)
        return [self._found[number] for number in range(self._count)]

    def _begin(self, length: int) -> Steps[None]:
        self._coming.append(self._workers.submit(partial(self._run, self._waiting.pop(length))))
        yield from self._take(leaving=self._workers.threads - 1)

    def _take(self, leaving: int) -> Steps[None]:
        while len(self._coming) > leaving:
            self._found |= yield from awaited(self._coming.popleft())

    def _run(self, pieces: dict[int, Floats]) -> dict[int, Embedded]:
        banks = np.stack([features.filter_bank(samples) for samples in pieces.values()])
        found = map(Embedded, self._embedder.embeddings(banks), map(features.is_narrow_band, banks))
        return dict(zip(pieces, found, strict=True))
