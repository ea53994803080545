"""Brings audio to a level at which the models hear it."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earful.window import SAMPLE_RATE, Floats

_QUIET_PEAK = 0.1
_MAX_GAIN = 1000.0
# Sound crosses zero many times in an eighth of a second. Audio that does not has a DC offset.
_OFFSET_STEP_SAMPLES = SAMPLE_RATE // 8
# Many ordinary recordings have a small one. It does harm if it is large, or large beside the sound.
_LARGE_OFFSET = 0.03
_LARGE_SHARE_OF_SWING = 0.2
_LEAST_OFFSET = 0.002
_AVERAGED_SAMPLES = 512  # subtracting their mean takes away what is below about 15 Hz
# A spike is this many times higher than any sound that has lasted for five steps of 10 ms.
_SPIKE_RATIO = 10
_LASTING_STEPS = 5
_SPIKE_STEP_SAMPLES = SAMPLE_RATE // 100
_ONSET_SAMPLES = SAMPLE_RATE // 10  # this long after its start, a word can be told from a spike
_LOUDEST_CLICK = 2.0  # a higher spike was never recorded, and so is damage
_HIGHEST_SCALE = 2.0**32  # some programs write floats at the scale of their integers


def gain_for(peak: Floats) -> Floats:
    """1 for ordinary levels. Raises very quiet audio, and lowers what is past full scale."""
    peak = np.maximum(peak, _QUIET_PEAK / _MAX_GAIN)
    return np.asarray(np.minimum(np.maximum(peak, _QUIET_PEAK), 1.0) / peak, np.float32)


class SpikeFilter:
    """Silences lone samples far above the sound, and samples that are not numbers.

    Levels are set by the peak, so one such sample would make the speech around it too quiet.
    """

    def __init__(self, note_damage: Callable[[float], None]) -> None:
        """`note_damage` is told how many seconds before the block's end the damage lies."""
        self._note_damage = note_damage
        self._ceiling = _QUIET_PEAK
        self.held: Floats = np.zeros((0, 0), np.float32)

    def filtered(self, block: Floats, is_last: bool = False) -> Floats:
        """`block` has shape (channels, samples). An end that may begin a loud word is held back."""
        if self.held.size:
            block, self.held = np.concatenate([self.held, block], axis=1), block[:, :0]
        magnitudes = np.abs(block)
        if magnitudes.max(initial=0) <= self._ceiling:
            return block
        starts = np.arange(0, block.shape[1], _SPIKE_STEP_SAMPLES)
        peaks = np.maximum.reduceat(magnitudes.max(axis=0), starts)
        peaks = np.pad(np.where(peaks < _HIGHEST_SCALE, peaks, 0), (0, _LASTING_STEPS))
        lasting = sliding_window_view(peaks, _LASTING_STEPS).min(axis=1).max()
        self._ceiling = max(self._ceiling, _SPIKE_RATIO * float(lasting))
        is_sound = magnitudes <= self._ceiling  # false for NaN
        if not is_last and not is_sound[:, -_ONSET_SAMPLES:].all():
            block, self.held = np.split(block, [-_ONSET_SAMPLES], axis=1)
            is_sound = is_sound[:, :-_ONSET_SAMPLES]
        is_damage = ~(is_sound | (np.abs(block) <= _LOUDEST_CLICK)).all(axis=0)
        if is_damage.any():
            self._note_damage((block.shape[1] - int(is_damage.argmax())) / SAMPLE_RATE)
        return np.where(is_sound, block, np.float32(0))


class OffsetFilter:
    """Removes a DC offset, which would make quiet speech pass for loud and keep it quiet.

    Audio is left as it is until a harmful offset is seen, and filtered from then on.
    """

    def __init__(self) -> None:
        self._recent: Floats = np.zeros((0, 0), np.float32)
        self._has_offset = False

    def filtered(self, block: Floats) -> Floats:
        """`block` has shape (channels, samples), and is not empty."""
        recent = self._recent if len(self._recent) == len(block) else block[:, :0]
        joined = np.concatenate([recent, block], axis=1)
        self._recent = joined[:, -_OFFSET_STEP_SAMPLES:].copy()
        self._has_offset = self._has_offset or _has_harmful_offset(joined)
        if not self._has_offset:
            return block
        missing = max(0, _AVERAGED_SAMPLES - recent.shape[1])
        joined = np.pad(joined, ((0, 0), (missing, 0)), "mean", stat_length=_AVERAGED_SAMPLES)
        sums = joined[:, -block.shape[1] - _AVERAGED_SAMPLES :].cumsum(axis=1, dtype=np.float64)
        means = (sums[:, _AVERAGED_SAMPLES:] - sums[:, :-_AVERAGED_SAMPLES]) / _AVERAGED_SAMPLES
        return np.asarray(block - means, np.float32)


def _has_harmful_offset(samples: Floats) -> bool:
    """A stream's first blocks may be shorter than a step, and are judged as they are."""
    step = min(_OFFSET_STEP_SAMPLES, samples.shape[1])
    steps = samples[:, samples.shape[1] % step :].reshape(len(samples), -1, step)
    lows, highs = steps.min(axis=2), steps.max(axis=2)
    offsets = np.maximum(lows.max(axis=1), -highs.min(axis=1))
    if offsets.max() <= _LEAST_OFFSET:
        return False
    swings = highs.max(axis=1) - lows.min(axis=1)
    limits = np.clip(_LARGE_SHARE_OF_SWING * swings, _LEAST_OFFSET, _LARGE_OFFSET)
    return bool((offsets > limits).any())
