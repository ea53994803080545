"""A decoder layer's keys and values in 8 bits. cache.c describes their layout."""

import numpy as np

from earful.errors import ModelError
from earful.host.memory import lazy_zeros
from earful.kernels.interface import CacheShape
from earful.kernels.native.library import Layout
from earful.kernels.native.program import Buffer, Fields, Program, checked, padded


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
        if shape.group < 1 or (shape.reach or 1) < 1:
            raise ValueError(f"{shape} lets a token see nothing")
        self._program, self._shape, self._panel = program, shape, layout.panel
        self._width = shape.heads * shape.head_width
        rows, heads, panel = shape.rows, shape.heads, layout.panel
        depth, slots = padded(shape.head_width, panel), padded(shape.slots, panel)
        self._keys = lazy_zeros((rows, heads, slots, depth), np.uint8)
        self._values = lazy_zeros((rows, heads, depth // panel, slots, panel), np.uint8)
        self._steps = lazy_zeros((rows, heads, 2, slots), np.float32)
        arrays = self._keys, self._values, self._steps
        self._fields = Fields(rows, heads, shape.head_width, slots, *map(Buffer, arrays))

    def extend(self, queries_keys_and_values: Buffer, places: Buffer) -> Buffer:
        group, reach = self._shape.group, self._shape.reach or self._shape.slots
        tokens, _ = checked(queries_keys_and_values, len(places.array), (group + 2) * self._width)
        out = self._program.new(tokens, group * self._width)
        self._program.add(
            "cache_extend", self._fields, queries_keys_and_values, places, tokens, out,
            group, reach,
        )  # fmt: skip
        return out

    def copy_slots(self, source_row: int, target_row: int, length: int) -> None:
        self._program.run()
        slots = slice(padded(length, self._panel))  # a panel mixes its positions
        for array in (self._keys, self._values):
            array[target_row, ..., slots, :] = array[source_row, ..., slots, :]
        self._steps[target_row, ..., slots] = self._steps[source_row, ..., slots]
