"""A decoder layer's keys and values in 8 bits. cache.h describes their layout."""

from collections.abc import Sequence

import numpy as np

from earful.errors import ModelError
from earful.host.memory import lazy_zeros
from earful.kernels.interface import CacheShape
from earful.kernels.native.library import Layout
from earful.kernels.native.program import Buffer, Program, checked, padded


def check_head_width(head_width: int, layout: Layout) -> None:
    if not 0 < head_width <= layout.max_head_width:
        raise ModelError(
            f"its attention heads have {head_width} channels, and int8 allows "
            f"{layout.max_head_width}: use --precision float32"
        )


class NativeCache:
    def __init__(self, program: Program, shape: CacheShape) -> None:
        layout = program.library.layout
        check_head_width(shape.head_width, layout)
        if shape.slots > layout.max_slots:
            raise ModelError(
                f"it attends to {shape.slots} positions, and int8 allows {layout.max_slots}: "
                "use --precision float32"
            )
        if not all(0 <= head < shape.heads for head in shape.watched_heads):
            raise ValueError(f"{shape} watches a head that it lacks")
        if shape.group < 1 or (shape.reach or 1) < 1:
            raise ValueError(f"{shape} lets a token see nothing")
        self._program, self._shape, self._panel = program, shape, layout.panel
        self._width = shape.heads * shape.head_width
        rows, heads, panel = shape.rows, shape.heads, layout.panel
        depth, slots = padded(shape.head_width, panel), padded(shape.slots, panel)
        self._keys = lazy_zeros((rows, heads, slots, depth), np.uint8)
        self._values = lazy_zeros((rows, heads, depth // panel, slots, panel), np.uint8)
        self._steps = lazy_zeros((rows, heads, 2, slots), np.float32)
        self._value_means = np.zeros((rows, heads, depth), np.float32)
        self._log_weights = lazy_zeros((rows, slots), np.float32)
        self._lengths = np.zeros(rows, np.int32)
        watched = (len(shape.watched_heads), rows, shape.watched_positions, shape.head_width)
        self._queries = Buffer(lazy_zeros(watched, np.float32))
        arrays = (self._keys, self._values, self._steps, self._value_means, self._log_weights)
        self._fields: tuple[Buffer | int, ...] = (
            rows,
            heads,
            shape.head_width,
            slots,
            *map(Buffer, (*arrays, self._lengths)),
        )

    def fill(self, rows: Sequence[int], keys_and_values: Buffer, log_weights: Buffer) -> None:
        _, positions = checked(log_weights, len(rows), None)
        checked(keys_and_values, len(rows) * positions, 2 * self._width)
        for window, row in enumerate(rows):
            self._check_inside(row, positions)
            own = keys_and_values.part(slice(window * positions, (window + 1) * positions))
            self._program.add(
                "cache_fill", *self._fields, row, positions, own, log_weights.part(window)
            )

    def attend(self, queries: Buffer, places: Buffer) -> Buffer:
        tokens, _ = checked(queries, len(places.array), self._width)
        out = self._program.new(tokens, self._width)
        fields = (*self._fields, queries, places, tokens, out)
        for index, head in enumerate(self._shape.watched_heads):
            kept = (head, self._shape.watched_positions, self._queries.part(index))
            self._program.add("cache_keep_queries", *fields, *kept)
        self._program.add("cache_attend", *fields)
        return out

    def extend(self, queries_keys_and_values: Buffer, places: Buffer) -> Buffer:
        group, reach = self._shape.group, self._shape.reach or self._shape.slots
        tokens, _ = checked(queries_keys_and_values, len(places.array), (group + 2) * self._width)
        out = self._program.new(tokens, group * self._width)
        self._program.add(
            "cache_extend", *self._fields, queries_keys_and_values, places, tokens, out,
            group, reach,
        )  # fmt: skip
        return out

    def scores(self, row: int, positions: range, length: int) -> list[Buffer]:
        self._check_inside(row, length)
        found = []
        for index, head in enumerate(self._shape.watched_heads):
            queries = self._queries.part(index, row, slice(positions.start, positions.stop))
            tokens, _ = checked(queries, len(positions), None)
            found.append(out := self._program.new(tokens, length))
            self._program.add(
                "cache_scores", *self._fields, row, head, queries, tokens, length, out
            )
        return found

    def copy_slots(self, source_row: int, target_row: int, length: int) -> None:
        self._program.run()
        slots = slice(padded(length, self._panel))  # a panel mixes its positions
        for array in (self._keys, self._values):
            array[target_row, ..., slots, :] = array[source_row, ..., slots, :]
        for array in (self._steps, self._log_weights):
            array[target_row, ..., slots] = array[source_row, ..., slots]
        self._value_means[target_row] = self._value_means[source_row]
        self._lengths[target_row] = self._lengths[source_row]

    def copy_queries(self, source_row: int, target_row: int, length: int) -> None:
        self._program.run()
        queries = self._queries.array
        queries[:, target_row, :length] = queries[:, source_row, :length]

    def _check_inside(self, row: int, length: int) -> None:
        if not (0 <= row < self._shape.rows and 0 < length <= self._shape.slots):
            raise ValueError(f"{length} positions in row {row} do not fit {self._shape}")
