"""A decoder layer's keys and values on a device. They are allocated once, and read in place."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional

from earful.kernels.interface import CacheShape, bucketed
from earful.kernels.torch.devices import holding_device_lock, moved

_GRID_ROW_STEP = 8


@dataclass(frozen=True)
class Grid:
    """Where a pass's tokens stand when attention sees them by cache row and column."""

    rows: Tensor
    columns: Tensor
    positions: Tensor
    used_rows: frozenset[int]
    width: int  # a power of two, so that prompts of all lengths give few shapes
    span: int  # covers every position
    dtype: torch.dtype
    _masks: dict[tuple[int, int | None], Tensor] = field(default_factory=dict)

    @functools.cached_property
    def height(self) -> int:
        return (max(self.used_rows) // _GRID_ROW_STEP + 1) * _GRID_ROW_STEP

    def mask(self, group: int, reach: int | None) -> Tensor:
        """Hides later positions, and those out of reach. It is made once for all layers."""
        if (group, reach) not in self._masks:
            latest = self.positions.new_zeros(self.height, self.width)
            latest[self.rows, self.columns] = self.positions
            latest = latest.repeat_interleave(group, 1)[:, None, :, None]
            slots = torch.arange(self.span, device=latest.device)
            is_hidden = (slots > latest) | (slots <= latest - (reach or self.span))
            mask = latest.new_zeros(is_hidden.shape, dtype=self.dtype)
            self._masks[group, reach] = mask.masked_fill_(is_hidden, -torch.inf)
        return self._masks[group, reach]


def on_grid(
    rows: Sequence[int], positions: Sequence[int], device: torch.device, dtype: torch.dtype
) -> Grid:
    columns = [column for _, own in itertools.groupby(rows) for column, _ in enumerate(own)]
    sent = moved(torch.tensor([rows, columns, positions]), device)
    span = bucketed(max(positions) + 1)
    width = 1 << max(columns).bit_length()
    return Grid(sent[0], sent[1], sent[2], frozenset(rows), width, span, dtype)


@holding_device_lock
class TorchCache:
    """A mask does not hide what is not a number, so no unused slot may ever hold such a value."""

    def __init__(self, shape: CacheShape, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self._shape = device, shape
        zeros = functools.partial(torch.zeros, dtype=dtype, device=device)
        rows, slots = shape.rows, bucketed(shape.slots)
        self._slots = zeros(2, rows, shape.heads, slots, shape.head_width)
        self._log_weights = zeros(rows, 1, 1, slots)
        self._filled = [0] * rows
        watched = len(shape.watched_heads)
        self._queries = zeros(watched, rows, shape.watched_positions, shape.head_width)

    def fill(self, rows: Sequence[int], keys_and_values: Tensor, log_weights: Tensor) -> None:
        windows, length = log_weights.shape
        sent = moved(torch.tensor(rows), self.device)
        parts = keys_and_values.view(windows, length, 2, self._shape.heads, -1)
        self._slots.index_fill_(1, sent, 0)
        self._slots[:, :, :, :length].index_copy_(1, sent, parts.permute(2, 0, 3, 1, 4))
        self._log_weights.index_fill_(0, sent, -torch.inf)
        self._log_weights[sent, 0, 0, :length] = log_weights
        for row in rows:
            self._filled[row] = length

    def attend(self, queries: Tensor, places: Grid) -> Tensor:
        queries = queries.view(len(queries), self._shape.heads, -1)
        for index, head in enumerate(self._shape.watched_heads):
            self._queries[index][places.rows, places.positions] = queries[:, head]
        span = bucketed(max(self._filled[row] for row in places.used_rows))
        return self._attend(queries[:, :, None], places, self._log_weights[..., :span])

    def extend(self, queries_keys_and_values: Tensor, places: Grid) -> Tensor:
        tokens, heads, group = len(places.rows), self._shape.heads, self._shape.group
        parts = queries_keys_and_values.view(tokens, group + 2, heads, -1)
        self._slots[:, places.rows, :, places.positions] = parts[:, group:].nan_to_num(0, 0, 0)
        queries = parts[:, :group].view(tokens, heads, group, -1)
        return self._attend(queries, places, places.mask(group, self._shape.reach))

    def scores(self, row: int, positions: range, length: int) -> list[Tensor]:
        queries = self._queries[:, row, positions.start : positions.stop].float()
        queries = queries * self._shape.head_width**-0.5
        return [
            queries[index] @ self._slots[0, row, head, :length].float().T
            for index, head in enumerate(self._shape.watched_heads)
        ]

    def copy_slots(self, source_row: int, target_row: int, length: int) -> None:
        slots = slice(length)
        if self._filled[source_row]:
            slots = slice(None)
            self._log_weights[target_row] = self._log_weights[source_row]
            self._filled[target_row] = self._filled[source_row]
        self._slots[:, target_row, :, slots] = self._slots[:, source_row, :, slots]

    def copy_queries(self, source_row: int, target_row: int, length: int) -> None:
        if self._shape.watched_heads:
            self._queries[:, target_row, :length] = self._queries[:, source_row, :length]

    def _attend(self, queries: Tensor, places: Grid, bias: Tensor) -> Tensor:
        """The queries are by token, head of the cache, member of its group, and channel.

        A group's members stand in line as if they were tokens, so no key has to be repeated.
        """
        height = min(self._shape.rows, places.height)
        grid = queries.new_zeros(height, queries.shape[1], places.width, *queries.shape[2:])
        grid[places.rows, :, places.columns] = queries
        keys, values = self._slots[:, :height, :, : bias.shape[-1]]
        mixed = functional.scaled_dot_product_attention(
            grid.flatten(2, 3), keys, values, bias[:height]
        )
        return mixed.reshape(grid.shape)[places.rows, :, places.columns].flatten(1)
