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

    @functools.cached_property
    def without_gaps(self) -> tuple[Tensor, Tensor]:
        """The rows that are used, and for each token the place of its row among those."""
        used = moved(torch.tensor(sorted(self.used_rows)), self.rows.device)
        return used, torch.searchsorted(used, self.rows)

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
        sizes = 2, shape.rows, shape.heads, bucketed(shape.slots), shape.head_width
        self._slots = torch.zeros(sizes, dtype=dtype, device=device)

    def extend(self, queries_keys_and_values: Tensor, places: Grid) -> Tensor:
        tokens, heads, group = len(places.rows), self._shape.heads, self._shape.group
        parts = queries_keys_and_values.view(tokens, group + 2, heads, -1)
        self._slots[:, places.rows, :, places.positions] = parts[:, group:].nan_to_num(0, 0, 0)
        queries = parts[:, :group].view(tokens, heads, group, -1)
        return self._attend(queries, places, places.mask(group, self._shape.reach))

    def copy_slots(self, source_row: int, target_row: int, length: int) -> None:
        self._slots[:, target_row, :, :length] = self._slots[:, source_row, :, :length]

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
