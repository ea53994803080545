"""Parakeet's log-mel spectrogram."""

import numpy as np

from earful.models.mel import HOP_SAMPLES, mel_energies
from earful.models.parakeet.checkpoint import SUBSAMPLING
from earful.window import MAX_WINDOW_S, SAMPLE_RATE, Floats

_FFT_SAMPLES = 512
_TAPER = np.pad(np.hanning(400), (_FFT_SAMPLES - 400) // 2).astype(np.float32)
_PRE_EMPHASIS = 0.97
_LEAST_POWER = 2.0**-24
_LEAST_DEVIATION = 1e-5

MIN_SAMPLES = 2 * HOP_SAMPLES  # a deviation needs two values
SECONDS_PER_FRAME = SUBSAMPLING * HOP_SAMPLES / SAMPLE_RATE  # of the encoder
MAX_FRAMES = round(MAX_WINDOW_S / SECONDS_PER_FRAME)


def frames_in(sample_count: int) -> int:
    """How many frames the encoder makes of this much audio."""
    return -(-(sample_count // HOP_SAMPLES) // SUBSAMPLING)


def log_mel(samples: Floats, mel_bins: int) -> Floats:
    """Shape (feature frames, mel_bins). Each band has mean 0 and deviation 1 over the window."""
    emphasised = np.concatenate([samples[:1], samples[1:] - _PRE_EMPHASIS * samples[:-1]])
    padded = np.pad(emphasised, _FFT_SAMPLES // 2)
    logs = np.log(mel_energies(padded, _TAPER, mel_bins) + _LEAST_POWER)
    # A float32 mean of a constant band is slightly off, and the division would magnify that.
    centred = logs - logs.mean(axis=0, dtype=np.float64)
    features = centred / (centred.std(axis=0, ddof=1) + _LEAST_DEVIATION)
    return np.asarray(features, np.float32)
