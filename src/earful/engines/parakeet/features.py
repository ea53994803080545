"""Parakeet's log-mel spectrogram."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earful.host.products import band_energies
from earful.models.mel import mel_filters
from earful.models.parakeet.checkpoint import SUBSAMPLING
from earful.window import MAX_WINDOW_S, SAMPLE_RATE, Floats

_HOP_SAMPLES = 160
_FFT_SAMPLES = 512
_TAPER = np.pad(np.hanning(400), (_FFT_SAMPLES - 400) // 2).astype(np.float32)
_PRE_EMPHASIS = 0.97
_LEAST_POWER = 2.0**-24
_LEAST_DEVIATION = 1e-5
_filters = functools.cache(mel_filters)

MIN_SAMPLES = 2 * _HOP_SAMPLES  # a deviation needs two values
SECONDS_PER_FRAME = SUBSAMPLING * _HOP_SAMPLES / SAMPLE_RATE  # of the encoder
MAX_FRAMES = round(MAX_WINDOW_S / SECONDS_PER_FRAME)


def frames_in(sample_count: int) -> int:
    """How many frames the encoder makes of this much audio."""
    return -(-(sample_count // _HOP_SAMPLES) // SUBSAMPLING)


def log_mel(samples: Floats, mel_bins: int) -> Floats:
    """Shape (feature frames, mel_bins). Each band has mean 0 and deviation 1 over the window."""
    emphasised = np.concatenate([samples[:1], samples[1:] - _PRE_EMPHASIS * samples[:-1]])
    padded = np.pad(emphasised, _FFT_SAMPLES // 2)
    frames = sliding_window_view(padded, _FFT_SAMPLES)[::_HOP_SAMPLES][:-1]
    spectrum = np.fft.rfft(frames * _TAPER)
    power = spectrum.real**2 + spectrum.imag**2
    logs = np.log(band_energies(power, _filters(mel_bins, _FFT_SAMPLES)) + _LEAST_POWER)
    # A float32 mean of a constant band is slightly off, and the division would magnify that.
    centred = logs - logs.mean(axis=0, dtype=np.float64)
    features = centred / (centred.std(axis=0, ddof=1) + _LEAST_DEVIATION)
    return np.asarray(features, np.float32)
