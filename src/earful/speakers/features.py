"""Kaldi's log mel filter bank, which speaker embedding models take as their input."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earful.host.products import FilterBank
from earful.window import SAMPLE_RATE, Floats

BINS = 80
_LENGTH_SAMPLES = 400
_STEP_SAMPLES = 160
_FFT_SAMPLES = 512
_LOWEST_HZ = 20.0
_PRE_EMPHASIS = 0.97
_FIRST_HIGH_BIN = 68  # about 5 kHz
_LEAST_HIGH_SHARE = 1e-4  # of the energy; speech has over 1e-3 there, and a telephone under 1e-5
_POVEY_WINDOW = (np.hanning(_LENGTH_SAMPLES) ** 0.85).astype(np.float32)


def _mel_triangles() -> Floats:
    def mel(hertz: object) -> Floats:
        return np.asarray(1127 * np.log1p(np.asarray(hertz) / 700))

    edges = np.linspace(mel(_LOWEST_HZ), mel(SAMPLE_RATE / 2), BINS + 2)
    places = mel(np.fft.rfftfreq(_FFT_SAMPLES, 1 / SAMPLE_RATE))[:, None]
    distances = np.abs(places - edges[1:-1]) / (edges[1] - edges[0])
    return np.asarray(np.maximum(0, 1 - distances), np.float32)


_FILTERS = FilterBank(_mel_triangles().T)


def steps_in(sample_count: int) -> int:
    return (sample_count - _LENGTH_SAMPLES) // _STEP_SAMPLES + 1


def samples_in(step_count: int) -> int:
    return (step_count - 1) * _STEP_SAMPLES + _LENGTH_SAMPLES


def filter_bank(samples: Floats) -> Floats:
    """Shape (steps, BINS). There must be at least 25 ms of samples."""
    frames = sliding_window_view(samples, _LENGTH_SAMPLES)[::_STEP_SAMPLES]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames -= _PRE_EMPHASIS * np.concatenate([frames[:, :1], frames[:, :-1]], axis=1)
    power = np.abs(np.fft.rfft(frames * _POVEY_WINDOW, _FFT_SAMPLES)) ** 2
    energies = _FILTERS.energies(power)
    return np.asarray(np.log(np.maximum(energies, np.finfo(np.float32).eps)), np.float32)


def is_narrow_band(bank: Floats) -> bool:
    energies = np.exp(bank).sum(axis=0)
    return bool(energies[_FIRST_HIGH_BIN:].sum() < _LEAST_HIGH_SHARE * energies.sum())
