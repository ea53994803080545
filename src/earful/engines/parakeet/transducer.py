"""The predictor, which remembers the text so far, and the joint, which scores what comes next.

Their state is small and changes hands between hypotheses, so it stays in numpy. Only the matrix
products run on the device.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earful.kernels.interface import Operations, Weights
from earful.models.parakeet.checkpoint import Dimensions
from earful.window import Floats


class Memory(NamedTuple):
    """What the predictor knows of a text."""

    states: Floats  # (LSTM layer, hidden or cell, channel)
    summary: Floats  # what the joint adds to a frame


class Query(NamedTuple):
    """Asks what follows a text at one frame."""

    frame: Floats
    memory: Memory | None  # None before the first token
    new_token: int | None  # one that the memory has not taken in yet


class Answer(NamedTuple):
    memory: Memory
    token_logits: Floats
    duration_logits: Floats


class Transducer:
    def __init__(self, sizes: Dimensions, operations: Operations, weights: Weights) -> None:
        self._sizes, self._operations, self._weights = sizes, operations, weights
        width = sizes.predictor_width
        states = np.zeros((sizes.predictor_layers, 2, width), np.float32)
        self._empty = Memory(states, np.zeros(width, np.float32))
        # A sigmoid is a tanh of half the value, moved into 0 to 1. Only the third gate is a tanh.
        self._gate_scales = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), width)

    def answer(self, queries: Sequence[Query]) -> list[Answer]:
        """The queries may come from any windows. No answer depends on the other queries."""
        operations, size = self._operations, self._sizes.vocabulary_size
        memories = [query.memory or self._empty for query in queries]
        tokens = {at: q.new_token for at, q in enumerate(queries) if q.new_token is not None}
        if tokens:
            advanced = self._advanced([memories[at] for at in tokens], list(tokens.values()))
            for at, memory in zip(tokens, advanced, strict=True):
                memories[at] = memory
        sums = [q.frame + memory.summary for q, memory in zip(queries, memories, strict=True)]
        joined = operations.send(np.maximum(sums, 0))
        (logits,) = operations.fetch([operations.linear(joined, self._weights["joint"])])
        pairs = zip(memories, logits, strict=True)
        return [Answer(memory, row[:size], row[size:]) for memory, row in pairs]

    def _advanced(self, memories: list[Memory], tokens: list[int]) -> list[Memory]:
        operations, weights = self._operations, self._weights
        states = np.stack([memory.states for memory in memories])
        x = operations.embed((weights["predictor.embedding"], np.array(tokens)))
        for index in range(self._sizes.predictor_layers):
            hidden, cells = states[:, index, 0], states[:, index, 1]
            past = operations.linear(operations.send(hidden), weights[f"predictor.{index}.hidden"])
            both = operations.linear(x, weights[f"predictor.{index}.input"], residual=past)
            (sums,) = operations.fetch([both])
            gates = np.tanh(sums * self._gate_scales) * self._gate_scales + (1 - self._gate_scales)
            admit, keep, proposed, show = gates.reshape(len(gates), 4, -1).transpose(1, 0, 2)
            new_cells = keep * cells + admit * proposed
            cells[:], hidden[:] = new_cells, show * np.tanh(new_cells)
            x = operations.send(hidden)
        (summaries,) = operations.fetch([operations.linear(x, weights["predictor.out"])])
        return list(map(Memory, states, summaries))
