"""Whisper's layers, written once for every device."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from earful.engines.whisper.fold import Fold
from earful.kernels.interface import (
    NO_ROW,
    Cache,
    CacheShape,
    Indices,
    Operations,
    Places,
    Tensor,
    Weights,
    bucketed,
)
from earful.models.whisper.checkpoint import AUDIO_POSITIONS, Checkpoint, Dimensions
from earful.window import Floats


class Clip(NamedTuple):
    """One window's audio, on its way into a row."""

    row: int
    features: Floats
    fold: Fold


def cached_values(sizes: Dimensions) -> int:
    """How many keys and values one row can hold."""
    return 2 * sizes.decoder_layers * sizes.width * (AUDIO_POSITIONS + sizes.text_positions)


class Encoder:
    def __init__(self, sizes: Dimensions, operations: Operations, weights: Weights) -> None:
        self._sizes, self._operations, self._weights = sizes, operations, weights

    def slots_for(self, fold: Fold) -> int:
        """Only windows with the same number can be encoded together."""
        length = len(fold.positions)
        return bucketed(length) if self._operations.wants_fixed_shapes else length

    def encode(self, clips: Sequence[Clip], audio_caches: Sequence[Cache]) -> Iterator[None]:
        """Fills the clips' rows of each decoder layer's cache. It pauses after every layer."""
        operations, log_weights = self._operations, self._log_weights(clips)
        for x in self.states(clips):  # noqa: B007 (the last one is used below)
            operations.finish()
            yield
        for index, cache in enumerate(audio_caches):
            layer = self._weights[f"decoder.layers.{index}.encoder_attn.kv"]
            cache.fill([clip.row for clip in clips], operations.linear(x, layer), log_weights)
            operations.finish()
            yield

    def states(self, clips: Sequence[Clip]) -> Iterator[Tensor]:
        """After the convolutions, and then after each layer."""
        operations, weights, log_weights = self._operations, self._weights, self._log_weights(clips)
        x = self._embed(clips)
        yield x
        for layer in (f"encoder.layers.{index}" for index in range(self._sizes.encoder_layers)):
            mixed = operations.attention(
                operations.linear(x, weights[f"{layer}.self_attn.qkv"]),
                self._sizes.encoder_heads,
                log_weights,
            )
            x = operations.linear(mixed, weights[f"{layer}.self_attn.out"], residual=x)
            del mixed  # so that its memory is free during the pause
            x = _feed_forward(operations, weights, layer, x)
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


class Decoder:
    """Holds every row's keys and values: those of its audio, and those of its text so far."""

    def __init__(
        self, checkpoint: Checkpoint, operations: Operations, weights: Weights, rows: int
    ) -> None:
        self._operations, self._weights = operations, weights
        sizes, watched = checkpoint.dimensions, checkpoint.alignment_heads
        shape = functools.partial(
            CacheShape, rows=rows, heads=sizes.decoder_heads, head_width=sizes.decoder_head_width
        )
        self.text_caches, self.audio_caches = [], []
        for index in range(sizes.decoder_layers):
            audio = shape(
                slots=AUDIO_POSITIONS,
                watched_heads=tuple(head for layer, head in watched if layer == index),
                watched_positions=sizes.text_positions,
            )
            self.audio_caches.append(operations.new_cache(audio))
            self.text_caches.append(operations.new_cache(shape(slots=sizes.text_positions)))
        caches = list(zip(self.text_caches, self.audio_caches, strict=True))
        self._layers = operations.recorded(
            functools.partial(_decoder_layers, operations, weights, caches)
        )

    def logits(
        self, tokens: list[int], rows: list[int], positions: list[int], scored: list[int]
    ) -> Tensor:
        """Feeds each token at its row and position. `scored` says which of them need logits."""
        operations, weights = self._operations, self._weights
        x = operations.embed(
            (weights["decoder.embed_tokens"], np.array(tokens)),
            (weights["decoder.embed_positions"], np.array(positions)),
        )
        x = self._layers(x, operations.places(rows, positions))
        if len(scored) < len(tokens):
            x = operations.take_rows(x, np.array(scored))
        return operations.linear(x, weights["output"])


def _decoder_layers(
    operations: Operations,
    weights: Weights,
    caches: Sequence[tuple[Cache, Cache]],
    x: Tensor,
    places: Places,
) -> Tensor:
    for index, (text, audio) in enumerate(caches):
        layer = f"decoder.layers.{index}"
        mixed = text.extend(operations.linear(x, weights[f"{layer}.self_attn.qkv"]), places)
        x = operations.linear(mixed, weights[f"{layer}.self_attn.out"], residual=x)
        mixed = audio.attend(operations.linear(x, weights[f"{layer}.encoder_attn.q"]), places)
        x = operations.linear(mixed, weights[f"{layer}.encoder_attn.out"], residual=x)
        x = _feed_forward(operations, weights, layer, x)
    return x


def _feed_forward(operations: Operations, weights: Weights, layer: str, x: Tensor) -> Tensor:
    hidden = operations.linear(x, weights[f"{layer}.fc1"], "gelu")
    return operations.linear(hidden, weights[f"{layer}.fc2"], residual=x)


def _neighbours(centres: Indices, count: int, start: int) -> Indices:
    """The three frames around each centre, in a window whose `count` frames begin at `start`."""
    frames = centres[:, None] + np.array([-1, 0, 1])
    return np.where((frames >= 0) & (frames < count), start + frames, NO_ROW)
