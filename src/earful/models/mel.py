"""The mel filter bank that all model families share. Whisper's and Voxtral's files embed it."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earful.host.products import FilterBank
from earful.window import SAMPLE_RATE, Floats

FFT_SAMPLES = 400
HOP_SAMPLES = 160
_FRAMES_AT_ONCE = 512  # the spectra of a whole window would take 30 MB on the way
# Slaney's scale: linear up to 1 kHz, which is 15 mels, and logarithmic above.
_KNEE_HZ, _KNEE_MELS = 1000.0, 15.0
_LOG_STEP = np.log(6.4) / 27


def hann_window() -> Floats:
    return np.hanning(FFT_SAMPLES + 1)[:-1].astype(np.float32)


def mel_energies(padded: Floats, taper: Floats, mel_bins: int) -> Floats:
    """Shape (frames, mel_bins). The samples must be padded by half of the taper at each end."""
    frames = sliding_window_view(padded, len(taper))[::HOP_SAMPLES][:-1]
    bank = _filter_bank(mel_bins, len(taper))
    parts = np.array_split(frames, len(frames) // _FRAMES_AT_ONCE + 1)
    spectra = (np.fft.rfft(part * taper) for part in parts)
    return np.concatenate([bank.energies(each.real**2 + each.imag**2) for each in spectra])


@functools.cache
def _filter_bank(mel_bins: int, fft_samples: int) -> FilterBank:
    return FilterBank(mel_filters(mel_bins, fft_samples))


@functools.cache
def mel_filters(mel_bins: int, fft_samples: int = FFT_SAMPLES) -> Floats:
    """Triangular filters of equal area, with shape (mel_bins, FFT bins)."""
    mels = np.linspace(0, _KNEE_MELS + np.log(SAMPLE_RATE / 2 / _KNEE_HZ) / _LOG_STEP, mel_bins + 2)
    above = _KNEE_HZ * np.exp((mels - _KNEE_MELS) * _LOG_STEP)
    edges_hz = np.where(mels < _KNEE_MELS, mels * _KNEE_HZ / _KNEE_MELS, above)[:, None]
    low, peak, high = edges_hz[:-2], edges_hz[1:-1], edges_hz[2:]
    bins_hz = np.fft.rfftfreq(fft_samples, 1 / SAMPLE_RATE)
    triangles = np.minimum((bins_hz - low) / (peak - low), (high - bins_hz) / (high - peak))
    return np.asarray(np.maximum(triangles, 0) * 2 / (high - low), np.float32)
