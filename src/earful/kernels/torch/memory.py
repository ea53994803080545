"""An encoder's states on a device. They are allocated once, and read in place."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from earful.kernels.interface import MemoryShape, bucketed
from earful.kernels.torch.cache import Grid
from earful.kernels.torch.devices import holding_device_lock, moved


@holding_device_lock
class TorchMemory:
    """A mask does not hide what is not a number, so no unused slot may ever hold such a value."""

    def __init__(self, shape: MemoryShape, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self._shape = device, shape
        zeros = functools.partial(torch.zeros, dtype=dtype, device=device)
        rows, slots = shape.rows, bucketed(shape.slots)
        self._states = zeros(rows, slots, shape.width)
        self._log_weights = zeros(rows, 1, slots)
        self._filled = [0] * rows
        self._scores = zeros(len(shape.watched_heads), rows, shape.watched_positions, slots)

    def fill(self, rows: Sequence[int], states: Tensor, log_weights: Tensor) -> None:
        windows, length = log_weights.shape
        sent = moved(torch.tensor(rows), self.device)
        self._states.index_fill_(0, sent, 0)
        self._states[sent, :length] = states.view(windows, length, -1)
        self._log_weights.index_fill_(0, sent, -torch.inf)
        self._log_weights[sent, 0, :length] = log_weights
        for row in rows:
            self._filled[row] = length

    def attend(self, layer: int, queries: Tensor, places: Grid) -> Tensor:
        shape = self._shape
        span = bucketed(max(self._filled[row] for row in places.used_rows))
        chosen: slice | Tensor = slice(min(shape.rows, places.height))
        rows = places.rows
        if places.width > 1:  # a prompt's queries are large, so rows without one are left out
            chosen, rows = places.without_gaps
        states = self._states[chosen, :span]
        grid = queries.new_zeros(len(states), places.width, queries.shape[1])
        grid[rows, places.columns] = queries
        scores = grid.view(len(states), -1, shape.width) @ states.mT
        by_head = scores.view(len(states), places.width, shape.heads, span)
        for number, head in shape.watched_in(layer):
            own = by_head[rows, places.columns, head]
            self._scores[number][places.rows, places.positions, :span] = own
        weights = (scores + self._log_weights[chosen, :, :span]).softmax(-1)
        return (weights @ states).view(grid.shape)[rows, places.columns]

    def scores(self, row: int, positions: range, length: int) -> list[Tensor]:
        return list(self._scores[:, row, positions.start : positions.stop, :length].clone())

    def copy_states(self, source_row: int, target_row: int) -> None:
        self._states[target_row] = self._states[source_row]
        self._log_weights[target_row] = self._log_weights[source_row]
        self._filled[target_row] = self._filled[source_row]

    def copy_scores(self, source_row: int, target_row: int, length: int) -> None:
        if self._shape.watched_heads:
            self._scores[:, target_row, :length] = self._scores[:, source_row, :length]
