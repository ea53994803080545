"""Parakeet's log-mel spectrogram."""

import numpy as np

from earful.kernels.interface import Analysis, Operations
from earful.models.mel import HOP_SAMPLES
from earful.models.parakeet.checkpoint import SUBSAMPLING
from earful.window import MAX_WINDOW_S, SAMPLE_RATE, Floats

_FFT_SAMPLES = 512
_TAPER = np.pad(np.hanning(400), (_FFT_SAMPLES - 400) // 2).astype(np.float32)
_PRE_EMPHASIS = 0.97
_LEAST_ENERGY = 2.0**-24
_LEAST_DEVIATION = 1e-5

MIN_SAMPLES = 2 * HOP_SAMPLES  # a deviation needs two values
SECONDS_PER_FRAME = SUBSAMPLING * HOP_SAMPLES / SAMPLE_RATE  # of the encoder
MAX_FRAMES = round(MAX_WINDOW_S / SECONDS_PER_FRAME)


def frames_in(sample_count: int) -> int:
    """How many frames the encoder makes of this much audio."""
    return -(-(sample_count // HOP_SAMPLES) // SUBSAMPLING)


def log_mel(operations: Operations, samples: Floats, mel_bins: int) -> Floats:
    """Shape (feature frames, mel_bins). Each band has mean 0 and deviation 1 over the window."""
    padded = np.zeros(len(samples) + _FFT_SAMPLES, np.float32)
    emphasised = padded[_FFT_SAMPLES // 2 : -_FFT_SAMPLES // 2]
    np.multiply(samples[:-1], -_PRE_EMPHASIS, out=emphasised[1:])
    emphasised += samples
    analysis = Analysis(_TAPER, mel_bins, _LEAST_ENERGY, _LEAST_DEVIATION)
    return operations.spectrogram(padded, analysis)
