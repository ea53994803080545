"""An encoder's states in 8 bits, for a decoder to attend to. memory.h describes their layout."""

from collections.abc import Sequence

import numpy as np

from earful.errors import ModelError
from earful.host.memory import lazy_zeros
from earful.kernels.interface import MemoryShape
from earful.kernels.native.packing import SPREAD_BLOCK
from earful.kernels.native.program import Buffer, Fields, Program, checked, padded

_BLOCK_POSITIONS = 64  # in memory.h
_KEPT_STEP = np.float32(1 / 256)  # of a score, in memory_attend.c


class NativeMemory:
    def __init__(self, program: Program, shape: MemoryShape) -> None:
        if shape.width > (most := program.library.layout.max_state_width):
            raise ModelError(
                f"its encoder has {shape.width} channels, and int8 allows {most}: "
                "use --precision float32"
            )
        if not all(0 <= head < shape.heads for _, head in shape.watched_heads):
            raise ValueError(f"{shape} watches a head that it lacks")
        self._program, self._shape = program, shape
        rows, depth = shape.rows, padded(shape.width, SPREAD_BLOCK)
        slots = padded(shape.slots, _BLOCK_POSITIONS)
        self._factors = lazy_zeros((rows, slots, depth), np.uint8)
        self._by_position = lazy_zeros((rows, 3, slots), np.float32)
        self._by_channel = lazy_zeros((rows, 2, depth), np.float32)
        self._lengths = np.zeros(rows, np.int32)
        arrays = self._factors, self._by_position, self._by_channel, self._lengths
        self._fields = Fields(rows, shape.width, slots, *map(Buffer, arrays))
        watched = len(shape.watched_heads), rows, shape.watched_positions, slots
        self._scores = Buffer(lazy_zeros(watched, np.int16))

    def fill(self, rows: Sequence[int], states: Buffer, log_weights: Buffer) -> None:
        _, positions = checked(log_weights, len(rows), None)
        checked(states, len(rows) * positions, self._shape.width)
        windows = states.split([positions] * len(rows)), log_weights.split([1] * len(rows))
        for row, *own in zip(rows, *windows, strict=True):
            self._check_inside(row, positions)
            self._program.add("memory_fill", self._fields, row, positions, *own)

    def attend(self, layer: int, queries: Buffer, places: Buffer) -> Buffer:
        shape = self._shape
        tokens, width = checked(queries, len(places.array), shape.heads * shape.width)
        watches = np.full(shape.heads, -1, np.int32)
        for number, head in shape.watched_in(layer):
            watches[head] = number
        out = self._program.new(tokens, width)
        self._program.add(
            "memory_attend", self._fields, queries, places, tokens, shape.heads, out,
            Buffer(watches), shape.watched_positions, self._scores,
        )  # fmt: skip
        return out

    def scores(self, row: int, positions: range, length: int) -> list[Buffer]:
        self._check_inside(row, length)
        self._program.run()
        kept = self._scores.array[:, row, positions.start : positions.stop, :length]
        found = [Buffer(own * _KEPT_STEP) for own in kept]
        for own in found:
            checked(own, len(positions), length)
        return found

    def copy_states(self, source_row: int, target_row: int) -> None:
        self._program.run()
        slots = padded(int(self._lengths[source_row]), _BLOCK_POSITIONS)
        self._factors[target_row, :slots] = self._factors[source_row, :slots]
        for array in (self._by_position, self._by_channel, self._lengths):
            array[target_row] = array[source_row]

    def copy_scores(self, source_row: int, target_row: int, length: int) -> None:
        self._program.run()
        slots = self._lengths[source_row]
        for own in self._scores.array:
            own[target_row, :length, :slots] = own[source_row, :length, :slots]

    def _check_inside(self, row: int, length: int) -> None:
        if not (0 <= row < self._shape.rows and 0 < length <= self._shape.slots):
            raise ValueError(f"{length} positions in row {row} do not fit {self._shape}")
