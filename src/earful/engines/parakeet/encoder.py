"""Parakeet's encoder, written once for every device. It needs no padding."""

import functools
from collections.abc import Generator, Sequence

import numpy as np

from earful.engines.parakeet.features import MAX_FRAMES
from earful.kernels.interface import NO_ROW, Indices, Operations, Tensor, Weights
from earful.models.parakeet.checkpoint import SEPARABLE_CONVOLUTIONS, SUBSAMPLING, Dimensions
from earful.window import Floats

# The first convolution gives 3 MB for each second of audio. On a CPU it is done in parts of this
# many frames, which stay in the cache.
_SUBSAMPLED_AT_ONCE = 30


class Encoder:
    def __init__(self, sizes: Dimensions, operations: Operations, weights: Weights) -> None:
        self._sizes, self._operations, self._weights = sizes, operations, weights

    def encode(self, features: Sequence[Floats]) -> Generator[None, None, list[Floats]]:
        """Gives each window's frames, as the joint takes them. It pauses at every layer.

        The windows are stacked, so that they share one read of the weights.
        """
        operations = self._operations
        windows = [self._subsampled(own) for own in features]
        lengths = [len(own) for own in windows]
        layers = self._layers(operations.send(np.concatenate(windows)), lengths)
        (frames,) = operations.fetch([(yield from operations.planned(layers))])
        return np.split(frames, np.cumsum(lengths)[:-1])

    def _layers(self, x: Tensor, lengths: list[int]) -> Generator[None, None, Tensor]:
        operations, weights = self._operations, self._weights
        neighbours = _neighbours_in_time(lengths, self._sizes.taps)
        for layer in (f"encoder.layers.{index}" for index in range(self._sizes.layers)):
            x = self._feed_forward(f"{layer}.feed_forward1", x)
            x = self._attention(f"{layer}.attention", x, lengths)
            x = self._convolution(f"{layer}.convolution", x, neighbours)
            x = self._feed_forward(f"{layer}.feed_forward2", x)
            x = operations.normalise(x, weights[f"{layer}.norm"])
            yield
        return operations.linear(x, weights["encoder.out"])

    def _feed_forward(self, name: str, x: Tensor) -> Tensor:
        hidden = self._operations.linear(x, self._weights[f"{name}.in"], "silu")
        return self._operations.linear(hidden, self._weights[f"{name}.out"], residual=x)

    def _attention(self, name: str, x: Tensor, lengths: list[int]) -> Tensor:
        operations, weights = self._operations, self._weights
        mixed = operations.relative_attention(
            operations.linear(x, weights[f"{name}.in"]),
            self._sizes.heads,
            lengths,
            weights[f"{name}.biases"],
            weights[f"{name}.distances"],
        )
        return operations.linear(mixed, weights[f"{name}.out"], residual=x)

    def _convolution(self, name: str, x: Tensor, neighbours: Indices) -> Tensor:
        operations, weights = self._operations, self._weights
        gated = operations.gate(operations.linear(x, weights[f"{name}.in"]))
        mixed = operations.convolve(gated, neighbours, weights[f"{name}.taps"], "silu")
        return operations.linear(mixed, weights[f"{name}.out"], residual=x)

    def _subsampled(self, features: Floats) -> Floats:
        """A frame also needs the features of the one before it, so parts overlap by a frame."""
        frames = MAX_FRAMES if self._operations.wants_fixed_shapes else _SUBSAMPLED_AT_ONCE
        step = frames * SUBSAMPLING
        first, *others = self._operations.fetch(
            [
                self._subsampled_part(features[max(0, start - SUBSAMPLING) : start + step])
                for start in range(0, len(features), step)
            ]
        )
        return np.concatenate([first, *(part[1:] for part in others)])

    def _subsampled_part(self, features: Floats) -> Tensor:
        """Three convolutions halve both time and the bands. A row is one band at one time."""
        operations, weights = self._operations, self._weights
        times, bands = features.shape
        with_zero_last = np.append(features, np.float32(0))  # which is where NO_ROW points
        patches = operations.send(with_zero_last[_patches(times, bands)])
        x = operations.linear(patches, weights["subsampling.first"], "relu")
        for name in (f"subsampling.{index}" for index in SEPARABLE_CONVOLUTIONS):
            times, bands = (times + 1) // 2, bands // 2
            x = operations.convolve(x, _patches(times, bands), weights[f"{name}.depthwise"])
            x = operations.linear(x, weights[f"{name}.pointwise"], "relu")
        times, bands = (times + 1) // 2, bands // 2
        side_by_side = operations.take_rows(x, np.arange(times * bands).reshape(times, bands))
        return operations.linear(side_by_side, weights["subsampling.out"])


@functools.lru_cache(maxsize=12)
def _patches(times: int, bands: int) -> Indices:
    """The 3 by 3 rows around every second band at every second time."""
    rows = np.arange(times * bands, dtype=np.int32).reshape(times, bands)
    framed = np.pad(rows, 1, constant_values=NO_ROW)
    return np.lib.stride_tricks.sliding_window_view(framed, (3, 3))[::2, ::2].reshape(-1, 9).copy()


def _neighbours_in_time(lengths: Sequence[int], taps: int) -> Indices:
    """The rows around each frame. They never reach into another window."""
    stops = np.repeat(np.cumsum(lengths), lengths)[:, None]
    starts = stops - np.repeat(lengths, lengths)[:, None]
    rows = np.arange(len(stops))[:, None] + np.arange(taps) - taps // 2
    return np.where((rows >= starts) & (rows < stops), rows, NO_ROW).astype(np.int32)
