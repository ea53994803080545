"""Whisper's log-mel spectrogram."""

import numpy as np

from earful.models.mel import FFT_SAMPLES, HOP_SAMPLES, hann_window, mel_energies
from earful.models.whisper.checkpoint import AUDIO_POSITIONS
from earful.window import MAX_WINDOW_S, SAMPLE_RATE, Floats

FRAMES_PER_POSITION = 2
SAMPLES_PER_POSITION = HOP_SAMPLES * FRAMES_PER_POSITION
SECONDS_PER_POSITION = MAX_WINDOW_S / AUDIO_POSITIONS
assert SAMPLES_PER_POSITION * AUDIO_POSITIONS == MAX_WINDOW_S * SAMPLE_RATE

_DYNAMIC_RANGE_BELS = 8.0


def log_mel(samples: Floats, mel_bins: int, positions: int = AUDIO_POSITIONS) -> Floats:
    """Shape (frames, mel_bins), with the audio padded by zero samples to fill `positions`."""
    padded = np.zeros(positions * SAMPLES_PER_POSITION, np.float32)
    padded[: len(samples)] = samples
    padded = np.pad(padded, FFT_SAMPLES // 2, mode="reflect")
    bels = np.log10(np.maximum(mel_energies(padded, hann_window(), mel_bins), 1e-10))
    features: Floats = (np.maximum(bels, bels.max() - _DYNAMIC_RANGE_BELS) + 4) / 4
    return features
