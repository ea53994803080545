"""Whisper's layers, written once for every device.

The decoder makes no keys and values of the audio. Each head takes its query back through the keys'
projection, attends to the encoder's states themselves, and projects only the mixture to a value.
The result is the same. But all layers then read one small array, and not two of their own each.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from earful.engines.networks.whisper import encoder
from earful.engines.networks.whisper.encoder import Clip, feed_forward
from earful.kernels.interface import (
    Cache,
    CacheShape,
    Memory,
    MemoryShape,
    Operations,
    Places,
    Tensor,
    Weights,
)
from earful.models.whisper.checkpoint import AUDIO_POSITIONS, Checkpoint, Dimensions


def cached_values(checkpoint: Checkpoint) -> int:
    """How many values one row can hold: its audio, and each token's keys, values and scores."""
    sizes, watched = checkpoint.dimensions, len(checkpoint.alignment_heads)
    # A score counts twice, since it has 16 bits where the others have 8.
    for_each_token = 2 * sizes.decoder_layers * sizes.width + 2 * watched * AUDIO_POSITIONS
    return AUDIO_POSITIONS * sizes.width + sizes.text_positions * for_each_token


class Encoder(encoder.Encoder):
    def __init__(self, sizes: Dimensions, operations: Operations, weights: Weights) -> None:
        super().__init__(sizes.encoder_layers, sizes.encoder_heads, operations, weights)

    def encode(self, clips: Sequence[Clip], audio: Memory) -> Iterator[None]:
        """Fills the clips' rows of `audio`. It pauses after every layer."""
        operations, log_weights = self._operations, self._log_weights(clips)
        for x in self.states(clips):  # noqa: B007 (the last one is used below)
            operations.finish()
            yield
        states = operations.normalise(x, self._weights["encoder.layer_norm"])
        audio.fill([clip.row for clip in clips], states, log_weights)
        operations.finish()


class Decoder:
    """Holds every row's audio, and the keys and values of its text so far."""

    def __init__(
        self, checkpoint: Checkpoint, operations: Operations, weights: Weights, rows: int
    ) -> None:
        self._operations, self._weights = operations, weights
        sizes, watched = checkpoint.dimensions, checkpoint.alignment_heads
        heads, tokens = sizes.decoder_heads, sizes.text_positions
        text = CacheShape(rows, tokens, heads, sizes.decoder_head_width)
        self.text_caches = [operations.new_cache(text) for _ in range(sizes.decoder_layers)]
        self.audio = operations.new_memory(
            MemoryShape(rows, AUDIO_POSITIONS, sizes.width, heads, watched, tokens)
        )
        self._layers = operations.recorded(
            functools.partial(_decoder_layers, operations, weights, self.text_caches, self.audio)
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
    text_caches: Sequence[Cache],
    audio: Memory,
    x: Tensor,
    places: Places,
) -> Tensor:
    for index, text in enumerate(text_caches):
        layer = f"decoder.layers.{index}"
        mixed = text.extend(operations.linear(x, weights[f"{layer}.self_attn.qkv"]), places)
        x = operations.linear(mixed, weights[f"{layer}.self_attn.out"], residual=x)
        queries = operations.linear(x, weights[f"{layer}.encoder_attn.q"])
        queries = operations.linear(queries, weights[f"{layer}.encoder_attn.to_states"])
        mixed = audio.attend(index, queries, places)
        mixed = operations.linear(mixed, weights[f"{layer}.encoder_attn.v"])
        x = operations.linear(mixed, weights[f"{layer}.encoder_attn.out"], residual=x)
        x = feed_forward(operations, weights, layer, x)
    return x
