"""Voxtral Realtime: it writes one token for each 80 ms that it hears, a set delay behind."""

from collections.abc import Sequence

import numpy as np

from earful.engines.base import Capabilities
from earful.engines.networks.llama import cached_values
from earful.engines.sentences import in_sentences
from earful.engines.voxtral import causal_encoder, timing
from earful.engines.voxtral.causal_encoder import CausalEncoder
from earful.engines.voxtral.variant import Plan
from earful.engines.voxtral.words import timed_words
from earful.kernels.interface import Operations, Weights
from earful.models.voxtral.checkpoint import PADDING, START, Checkpoint
from earful.models.voxtral.layout import TIME_THETA, languages_of
from earful.transcript import Token
from earful.window import Floats, Window, WindowResult


class Realtime:
    name = "Voxtral Realtime"
    decoder_slots = timing.MAX_POSITIONS
    likeliest_token: int | None = PADDING  # which it writes wherever no word has just ended

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._layout = layout = checkpoint.layout
        self.encoder_values = cached_values(layout.encoder, causal_encoder.SLOTS)
        half = layout.decoder.width // 2
        angles = np.outer(range(max(timing.DELAYS) + 1), TIME_THETA ** -(np.arange(half) / half))
        self._waves = np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32)  # by delay
        self.capabilities = Capabilities(
            languages=tuple(languages_of(layout.architecture)),
            segment_timestamps=True,
            word_timestamps=True,
            logprobs=True,
            live_words=True,
            streaming=True,
            verbatim=True,
        )

    def new_encoder(self, operations: Operations, weights: Weights, rows: int) -> CausalEncoder:
        return CausalEncoder(self._layout, operations, weights, rows)

    def plan(self, window: Window) -> Plan:
        """A guess stops where the audio does, so that the next one can go on from there."""
        delay, count = timing.delay_for(window.options.streaming_delay_ms), len(window.samples)
        positions = timing.closed_positions(count, delay)
        if window.is_guess:
            positions = timing.settled_positions(count)
        prompt = [START, *[PADDING] * (timing.LEADING_POSITIONS + delay)]
        return Plan(prompt, positions, delay=delay)

    def settled_positions(self, sample_count: int) -> int:
        return timing.settled_positions(sample_count)

    def conditions(self, delays: Sequence[int]) -> list[Floats]:
        return [self._waves[list(delays)]]

    def is_stuck(self, written: Sequence[Token]) -> bool:
        """It cannot run on, since it writes no more tokens than the audio has positions."""
        return False

    def result(self, window: Window, written: Sequence[Token]) -> WindowResult:
        return in_sentences(window, timed_words(window, written))
