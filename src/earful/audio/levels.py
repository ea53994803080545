"""Mixes channels and brings audio to a level at which the models hear it."""

import numpy as np

from earful.window import Floats

# Uncorrelated channels keep all their energy when summed, so below this share they cancel.
_CANCELLING_SHARE = 0.5
_QUIET_PEAK = 0.1
_MAX_GAIN = 1000.0


def mix_down(block: Floats) -> Floats:
    """The mean of the channels, with those that would cancel the loudest turned over."""
    if len(block) == 1:
        mono: Floats = block[0]
        return mono
    products = np.einsum("it,jt->ij", block, block, dtype=np.float64)
    signs = np.ones(len(block), np.float32)
    if products.sum() < _CANCELLING_SHARE * products.trace():
        signs[products[products.diagonal().argmax()] < 0] = -1
    return np.asarray((block * signs[:, None]).mean(axis=0), np.float32)


def gain_for(peak: Floats, quiet_peak: float = _QUIET_PEAK) -> Floats:
    """1 for ordinary levels. Raises very quiet audio, and lowers what is past full scale."""
    peak = np.maximum(peak, quiet_peak / _MAX_GAIN)
    return np.asarray(np.clip(peak, quiet_peak, 1.0) / peak, np.float32)


def levelled(samples: Floats) -> Floats:
    return samples * gain_for(np.abs(samples).max(initial=0))
