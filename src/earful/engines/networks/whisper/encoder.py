"""Whisper's encoder up to its last norm, written once for every device."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from earful.engines.networks.whisper.fold import Fold
from earful.kernels.interface import NO_ROW, Indices, Operations, Tensor, Weights, bucketed
from earful.window import Floats


class Clip(NamedTuple):
    """One window's audio, on its way into a row."""

    row: int
    features: Floats
    fold: Fold


class Encoder:
    def __init__(self, layers: int, heads: int, operations: Operations, weights: Weights) -> None:
        self._layers, self._heads = layers, heads
        self._operations, self._weights = operations, weights

    def slots_for(self, fold: Fold) -> int:
        """Only windows with the same number can be encoded together."""
        length = len(fold.positions)
        return bucketed(length) if self._operations.wants_fixed_shapes else length

    def states(self, clips: Sequence[Clip]) -> Iterator[Tensor]:
        """After the convolutions, and then after each layer."""
        operations, weights, log_weights = self._operations, self._weights, self._log_weights(clips)
        x = self._embed(clips)
        yield x
        for layer in (f"encoder.layers.{index}" for index in range(self._layers)):
            mixed = operations.attention(
                operations.linear(x, weights[f"{layer}.self_attn.qkv"]),
                self._heads,
                log_weights,
            )
            x = operations.linear(mixed, weights[f"{layer}.self_attn.out"], residual=x)
            del mixed  # so that its memory is free during the pause
            x = feed_forward(operations, weights, layer, x)
            yield x

    def _embed(self, clips: Sequence[Clip]) -> Tensor:
        """The second convolution runs only at the positions that the fold keeps."""
        operations, weights, slots = self._operations, self._weights, self.slots_for(clips[0].fold)
        every_frame, kept_frames, positions, start = [], [], [], 0
        for _, features, fold in clips:
            count, spare = len(features), slots - len(fold.positions)
            every_frame.append(_neighbours(np.arange(count), count, start))
            kept_frames.append(_neighbours(np.pad(2 * fold.sources, (0, spare)), count, start))
            positions.append(np.pad(fold.positions, (0, spare)))
            start += count
        x = operations.send(np.concatenate([clip.features for clip in clips]))
        x = operations.take_rows(x, np.concatenate(every_frame))
        x = operations.linear(x, weights["encoder.conv1"], "gelu")
        x = operations.take_rows(x, np.concatenate(kept_frames))
        places = operations.embed((weights["encoder.embed_positions"], np.concatenate(positions)))
        return operations.linear(x, weights["encoder.conv2"], "gelu", residual=places)

    def _log_weights(self, clips: Sequence[Clip]) -> Tensor:
        log_weights = np.full((len(clips), self.slots_for(clips[0].fold)), -np.inf, np.float32)
        for own, clip in zip(log_weights, clips, strict=True):
            own[: len(clip.fold.log_weights)] = clip.fold.log_weights
        return self._operations.send(log_weights)


def feed_forward(operations: Operations, weights: Weights, layer: str, x: Tensor) -> Tensor:
    hidden = operations.linear(x, weights[f"{layer}.fc1"], "gelu")
    return operations.linear(hidden, weights[f"{layer}.fc2"], residual=x)


def _neighbours(centres: Indices, count: int, start: int) -> Indices:
    """The three frames around each centre, in a window whose `count` frames begin at `start`."""
    frames = centres[:, None] + np.array([-1, 0, 1])
    return np.where((frames >= 0) & (frames < count), start + frames, NO_ROW)
