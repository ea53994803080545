"""Parakeet's encoder, written once for every device. It needs no padding."""

import functools
import itertools
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from earful.engines.parakeet.features import MAX_FRAMES
from earful.kernels.interface import (
    NO_ROW,
    Indices,
    Operations,
    Table,
    Tensor,
    Weights,
    window_stops,
)
from earful.models.parakeet.checkpoint import SEPARABLE_CONVOLUTIONS, SUBSAMPLING, Dimensions
from earful.window import Floats

# The first convolution gives 3 MB for each second of audio. On a CPU it is done in parts of this
# many frames, which stay in the cache.
_SUBSAMPLED_AT_ONCE = 30
_PATCH_TIMES_STEP = 256  # other lengths are cut from the next multiple, which is quicker


class Encoder:
    def __init__(self, sizes: Dimensions, operations: Operations, weights: Weights) -> None:
        self._sizes, self._operations, self._weights = sizes, operations, weights
        self._planned_layers = operations.planned(self._layers)

    def encode(self, features: Sequence[Floats]) -> Generator[None, None, list[Floats]]:
        """Gives each window's frames, as the joint takes them. It pauses at every layer.

        The windows are stacked, so that they share one read of the weights.
        """
        operations, lengths = self._operations, [-(-len(own) // SUBSAMPLING) for own in features]
        x = operations.stack([part for own in features for part in self._subsampled(own)])
        stops, neighbours = window_stops(lengths), _neighbours_in_time(lengths, self._sizes.taps)
        frames = yield from self._planned_layers(x, *map(operations.table, (stops, neighbours)))
        (fetched,) = operations.fetch([frames])
        return [fetched[start:stop] for start, stop in _spans(lengths)]

    def _layers(self, x: Tensor, stops: Table, neighbours: Table) -> Generator[None, None, Tensor]:
        operations, weights = self._operations, self._weights
        for layer in (f"encoder.layers.{index}" for index in range(self._sizes.layers)):
            x = self._feed_forward(f"{layer}.feed_forward1", x)
            x = self._attention(f"{layer}.attention", x, stops)
            x = self._convolution(f"{layer}.convolution", x, neighbours)
            x = self._feed_forward(f"{layer}.feed_forward2", x)
            x = operations.normalise(x, weights[f"{layer}.norm"])
            yield
        return operations.linear(x, weights["encoder.out"])

    def _feed_forward(self, name: str, x: Tensor) -> Tensor:
        hidden = self._operations.linear(x, self._weights[f"{name}.in"], "silu")
        return self._operations.linear(hidden, self._weights[f"{name}.out"], residual=x)

    def _attention(self, name: str, x: Tensor, stops: Table) -> Tensor:
        operations, weights = self._operations, self._weights
        mixed = operations.relative_attention(
            operations.linear(x, weights[f"{name}.in"]),
            self._sizes.heads,
            stops,
            weights[f"{name}.biases"],
            weights[f"{name}.distances"],
        )
        return operations.linear(mixed, weights[f"{name}.out"], residual=x)

    def _convolution(self, name: str, x: Tensor, neighbours: Table) -> Tensor:
        operations, weights = self._operations, self._weights
        gated = operations.gate(operations.linear(x, weights[f"{name}.in"]))
        mixed = operations.convolve(gated, neighbours, weights[f"{name}.taps"], "silu")
        return operations.linear(mixed, weights[f"{name}.out"], residual=x)

    def _subsampled(self, features: Floats) -> Iterator[Tensor]:
        """A frame also needs the features of the one before it, so parts overlap by a frame."""
        frames = MAX_FRAMES if self._operations.wants_fixed_shapes else _SUBSAMPLED_AT_ONCE
        for start in range(0, len(features), step := frames * SUBSAMPLING):
            overlap = min(start, SUBSAMPLING)
            part = features[start - overlap : start + step]
            yield self._subsampled_part(part, first_frame=overlap // SUBSAMPLING)

    def _subsampled_part(self, features: Floats, first_frame: int) -> Tensor:
        """Three convolutions halve both time and the bands. A row is one band at one time."""
        operations, weights = self._operations, self._weights
        times, bands = features.shape
        x = operations.send(features.reshape(-1, 1))
        patches = operations.take_rows(x, _patches(times, bands))
        x = operations.linear(patches, weights["subsampling.first"], "relu")
        for name in (f"subsampling.{index}" for index in SEPARABLE_CONVOLUTIONS):
            times, bands = (times + 1) // 2, bands // 2
            around = operations.table(_patches(times, bands))
            x = operations.convolve(x, around, weights[f"{name}.depthwise"])
            x = operations.linear(x, weights[f"{name}.pointwise"], "relu")
        times, bands = (times + 1) // 2, bands // 2
        side_by_side = operations.take_rows(x, _rows(times, bands)[first_frame:])
        return operations.linear(side_by_side, weights["subsampling.out"])


def _rows(times: int, bands: int) -> Indices:
    return np.arange(times * bands, dtype=np.int32).reshape(times, bands)


@functools.lru_cache(maxsize=16)
def _patches(times: int, bands: int) -> Indices:
    """The 3 by 3 rows around every second band at every second time."""
    if missing := -times % _PATCH_TIMES_STEP:
        longer = _patches(times + missing, bands)[: (times + 1) // 2 * ((bands + 1) // 2)]
        return np.where(longer < times * bands, longer, NO_ROW)
    framed = np.pad(_rows(times, bands), 1, constant_values=NO_ROW)
    return np.lib.stride_tricks.sliding_window_view(framed, (3, 3))[::2, ::2].reshape(-1, 9).copy()


def _neighbours_in_time(lengths: Sequence[int], taps: int) -> Indices:
    """The rows around each frame. They never reach into another window."""
    rows = _rows(sum(lengths), 1) + (_rows(1, taps) - taps // 2)
    for start, stop in _spans(lengths):
        own = rows[start:stop]
        own[(own < start) | (own >= stop)] = NO_ROW
    return rows


def _spans(lengths: Sequence[int]) -> Iterator[tuple[int, int]]:
    return itertools.pairwise(itertools.accumulate(lengths, initial=0))
