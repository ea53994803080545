"""Silences a channel while it only repeats another: crosstalk, echo, or one signal on both.

Level alone cannot tell crosstalk from a quiet caller who talks at the same time. But a copy's
spectrum moves with the original's, and another voice's does not. Once that has shown how much of
one channel leaks into another, whatever the leak explains is silenced and all else is kept.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earful.audio.vad import FRAME_S, FRAME_SAMPLES, Flags, in_frames, widened
from earful.window import Floats

_CHUNK_SAMPLES = round(16 / FRAME_S) * FRAME_SAMPLES
_CONTEXT_FRAMES = 24  # of the chunk before, whose echo may reach into this one
_PIECE_FRAMES = round(2 / FRAME_S)  # the leak is measured anew for each piece
_WINDOW = np.hanning(FRAME_SAMPLES).astype(np.float32)
_BINS = slice(4, 116)  # 125 to 3,600 Hz, which even a telephone line carries
_BINS_IN_BAND = 8
_MAX_DELAY_FRAMES = 12
_LEAST_EVIDENCE_FRAMES = 5
_ALIKE_CORRELATION = 0.36
_CHANCE_CORRELATION = 2.0  # divided by the frames, since a few can look alike by chance
# A frame belongs to the loudest channel. Of two within this ratio of power, the first takes it.
_TIE_RATIO = 2.0
# The share of a sound that may still echo, frame by frame, from one frame before it arrives.
_ECHO_DECAY = 0.6 ** np.maximum(0, np.arange(-2, 12))
_LEAK_MARGIN = 5.0  # a leak's power varies this much about its median
_OWN_SHARE = 0.3  # of a frame's power that the leak must leave unexplained
_ABOVE_NOISE = 5.0
_OWN_MARGIN_FRAMES = 5
_TINY_POWER = 1e-10


class _Leak(NamedTuple):
    delay_frames: int
    gains: Floats  # of power, in each band


class CrosstalkGate:
    """Returns all the samples that it is given, a chunk at a time."""

    def __init__(self, channels: int) -> None:
        self._held = np.zeros((channels, 0), np.float32)
        self._context = np.zeros((channels, _CONTEXT_FRAMES, FRAME_SAMPLES), np.float32)
        self._weakest_leaks: dict[tuple[int, int], _Leak] = {}  # by source and target

    def push(self, block: Floats) -> Floats:
        self._held = np.concatenate([self._held, block], axis=1)
        return self.finish() if self._held.shape[1] >= _CHUNK_SAMPLES else self._held[:, :0]

    def finish(self) -> Floats:
        samples, self._held = self._held, self._held[:, :0].copy()
        if not samples.size:
            return samples
        frames = np.concatenate([self._context, in_frames(samples)], axis=1)
        self._context = frames[:, -_CONTEXT_FRAMES:].copy()
        is_kept = ~self._copied_frames(frames)[:, _CONTEXT_FRAMES:]
        places = np.arange(samples.shape[1]) / FRAME_SAMPLES - 0.5
        for channel in np.flatnonzero(~is_kept.all(axis=1)):
            samples[channel] *= np.interp(places, np.arange(is_kept.shape[1]), is_kept[channel])
        return samples

    def _copied_frames(self, frames: Floats) -> Flags:
        """For each channel and frame, whether it holds nothing but other channels' sound."""
        spectra = np.stack([np.abs(np.fft.rfft(own * _WINDOW)[:, _BINS]) ** 2 for own in frames])
        spectra += _TINY_POWER
        power = spectra.sum(axis=2)
        noise = np.quantile(power[:, _CONTEXT_FRAMES:], 0.1, axis=1, keepdims=True)
        is_sound = power > _ABOVE_NOISE * noise
        owners, bands = _owners(power), _in_bands(spectra)
        is_copy = np.zeros(power.shape, np.bool_)
        for target in range(len(frames)):
            leaked = np.zeros_like(bands[target])
            for source in set(owners.tolist()) - {target}:
                is_evidence = (owners == source) & is_sound[source]
                for piece, leak in self._leaks(spectra, source, target, is_evidence):
                    leaked[piece] += _echo(bands[source], leak, piece)
            unexplained = np.maximum(0, bands[target] - _LEAK_MARGIN * leaked).sum(axis=1)
            is_own = (owners == target) | (unexplained > _OWN_SHARE * power[target])
            is_kept = widened(is_own & is_sound[target], _OWN_MARGIN_FRAMES, _OWN_MARGIN_FRAMES)
            is_copy[target] = leaked.any(axis=1) & (owners != target) & ~is_kept
        return is_copy

    def _leaks(
        self, spectra: Floats, source: int, target: int, is_evidence: Flags
    ) -> list[tuple[slice, _Leak]]:
        """The leak in each piece. Where a piece shows none, the weakest one seen is assumed."""
        starts = range(_CONTEXT_FRAMES, len(is_evidence), _PIECE_FRAMES)
        pieces = [slice(start, min(start + _PIECE_FRAMES, len(is_evidence))) for start in starts]
        leaks = [
            _measured(
                spectra[source], spectra[target], each.start + np.flatnonzero(is_evidence[each])
            )
            for each in pieces
        ]
        seen = [leak for leak in (*leaks, self._weakest_leaks.get((source, target))) if leak]
        if not seen:
            return []
        weakest = min(seen, key=lambda leak: float(np.median(leak.gains)))
        self._weakest_leaks[source, target] = weakest
        return [(piece, leak or weakest) for piece, leak in zip(pieces, leaks, strict=True)]


def _owners(power: Floats) -> NDArray[np.intp]:
    """The loudest channel in each frame. A sound still counts for as long as it may echo."""
    padded = np.pad(power, ((0, 0), (_MAX_DELAY_FRAMES, 1)))
    recent = sliding_window_view(padded, _MAX_DELAY_FRAMES + 2, axis=1).max(axis=2)
    return np.asarray((recent * _TIE_RATIO >= recent.max(axis=0)).argmax(axis=0))


def _measured(source: Floats, target: Floats, at: NDArray[np.intp]) -> _Leak | None:
    """The leak that these frames show, if the target's spectrum follows the source's in them."""
    if len(at) < _LEAST_EVIDENCE_FRAMES:
        return None
    later = [np.minimum(at + delay, len(target) - 1) for delay in range(_MAX_DELAY_FRAMES + 1)]
    correlations = np.einsum("tb,dtb->d", _pattern(source[at]), _pattern(target[np.array(later)]))
    delay = int(correlations.argmax())
    if correlations[delay] < _ALIKE_CORRELATION + _CHANCE_CORRELATION / len(at):
        return None
    ratios = _in_bands(target[later[delay]]) / _in_bands(source[at])
    return _Leak(delay, np.median(ratios, axis=0))


def _pattern(spectra: Floats) -> Floats:
    """Log spectra with unit norm, less what any two voices share: loudness and average colour."""
    pattern = np.log(spectra)
    pattern -= pattern.mean(axis=-1, keepdims=True)
    pattern -= pattern.mean(axis=-2, keepdims=True)
    norm = np.sqrt(np.square(pattern).sum(axis=(-2, -1), keepdims=True))
    return np.asarray(pattern / (norm + 1))


def _echo(bands: Floats, leak: _Leak, piece: slice) -> Floats:
    """The power that a source may leave in the target during the piece."""
    frames = np.arange(piece.start, piece.stop) - leak.delay_frames + 1
    earlier = np.clip(frames - np.arange(len(_ECHO_DECAY))[:, None], 0, len(bands) - 1)
    return np.asarray((bands[earlier] * _ECHO_DECAY[:, None, None]).max(axis=0) * leak.gains)


def _in_bands(spectra: Floats) -> Floats:
    return np.asarray(spectra.reshape(*spectra.shape[:-1], -1, _BINS_IN_BAND).sum(axis=-1))
