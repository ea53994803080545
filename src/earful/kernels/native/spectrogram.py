"""`Operations.spectrogram` on our kernels."""

import functools

import numpy as np

from earful.kernels.interface import Analysis
from earful.kernels.native.program import Buffer, Fields, Program
from earful.models.mel import HOP_SAMPLES, mel_filters
from earful.window import Floats

_FFT_SAMPLES = 512  # in spectrogram.c


def spectrogram(program: Program, padded: Floats, analysis: Analysis) -> Buffer:
    frames = (len(padded) - _FFT_SAMPLES) // HOP_SAMPLES
    if len(analysis.taper) != _FFT_SAMPLES or frames < 2:
        raise ValueError(f"a spectrogram needs two frames of {_FFT_SAMPLES} samples")
    samples, taper, floors = (
        Buffer(np.ascontiguousarray(values, np.float32))
        for values in (padded, analysis.taper, (analysis.least_energy, analysis.least_deviation))
    )
    out, tables = program.new(frames, analysis.mel_bins), _tables(analysis.mel_bins)
    program.add("spectrogram", tables, samples, frames, HOP_SAMPLES, taper, floors, out)
    return out


@functools.cache
def _tables(mel_bins: int) -> Fields:
    """The fields from `turns` to `band_count` in spectrogram.c."""
    points, filters = _FFT_SAMPLES // 2, mel_filters(mel_bins, _FFT_SAMPLES)
    turns = np.exp(-1j * np.pi * np.arange(points + 1) / points).astype(np.complex64)
    reversed_bits = np.arange(points, dtype=np.int32).reshape([2] * int(np.log2(points))).T.ravel()
    used = (np.flatnonzero(band).tolist() or [0] for band in filters)
    bands = np.array([(bins[0], bins[-1] + 1) for bins in used], np.int32)
    return Fields(*map(Buffer, (turns, reversed_bits, filters, bands)), mel_bins)
