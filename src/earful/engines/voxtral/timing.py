"""Realtime's grid: one position for each 80 ms, after some silence and before some more."""

import math

from earful.models.mel import FFT_SAMPLES, HOP_SAMPLES
from earful.window import MAX_WINDOW_S, SAMPLE_RATE

MELS_PER_POSITION = 8
SAMPLES_PER_POSITION = MELS_PER_POSITION * HOP_SAMPLES
SECONDS_PER_POSITION = SAMPLES_PER_POSITION / SAMPLE_RATE
LEADING_POSITIONS = 32  # of silence, which the model was trained to begin with
DELAYS = (*range(1, 16), 30)  # in positions: those that it was trained for
_USUAL_DELAY = 6
_LAST_WORD_POSITIONS = 10  # in which it spells the last word out, after the delay
_LOOK_AHEAD_SAMPLES = FFT_SAMPLES // 2 - HOP_SAMPLES  # a spectrum reaches past its position


def delay_for(wanted_ms: int | None) -> int:
    if wanted_ms is None:
        return _USUAL_DELAY
    return min(DELAYS, key=lambda delay: abs(1000 * delay * SECONDS_PER_POSITION - wanted_ms))


def settled_positions(sample_count: int) -> int:
    """Those that no later sample can change."""
    return LEADING_POSITIONS + (sample_count - _LOOK_AHEAD_SAMPLES) // SAMPLES_PER_POSITION


def closed_positions(sample_count: int, delay: int) -> int:
    """With enough silence after the audio for the model to write its last word."""
    audio_positions = math.ceil(sample_count / SAMPLES_PER_POSITION)
    return LEADING_POSITIONS + audio_positions + delay + _LAST_WORD_POSITIONS


MAX_POSITIONS = closed_positions(MAX_WINDOW_S * SAMPLE_RATE, max(DELAYS))
