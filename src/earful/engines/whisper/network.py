"""Whisper's layers, written once for every device."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from earful.engines.networks.whisper import encoder
from earful.engines.networks.whisper.encoder import Clip, feed_forward
from earful.kernels.interface import (
    Cache,
    CacheShape,
    Operations,
    Places,
    Tensor,
    Weights,
)
from earful.models.whisper.checkpoint import AUDIO_POSITIONS, Checkpoint, Dimensions


def cached_values(sizes: Dimensions) -> int:
    """How many keys and values one row can hold."""
    return 2 * sizes.decoder_layers * sizes.width * (AUDIO_POSITIONS + sizes.text_positions)


class Encoder(encoder.Encoder):
    def __init__(self, sizes: Dimensions, operations: Operations, weights: Weights) -> None:
        super().__init__(sizes.encoder_layers, sizes.encoder_heads, operations, weights)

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
        x = feed_forward(operations, weights, layer, x)
    return x
