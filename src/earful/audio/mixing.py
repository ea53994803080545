"""Mixes channels into one without burying or cancelling the speech."""

import numpy as np

from earful.audio.vad import FRAME_SAMPLES, SpeechDetector, in_frames, widened
from earful.host.onnx import Session
from earful.window import Floats

# Unrelated channels keep all their energy when summed. Below this share of it, they cancel.
_CANCELLING_SHARE = 0.5
_CENTRE_SHARE = 0.95  # of the mix, while the centre speaks
_CENTRE_SPEECH_PROBABILITY = 0.3
_LEAD_FRAMES, _HOLD_FRAMES = 12, 30  # the centre is favoured from before its speech until after


def mix_down(block: Floats) -> Floats:
    """The mean of the channels. One that would cancel the loudest is inverted first."""
    if len(block) == 1:
        mono: Floats = block[0]
        return mono
    mean: Floats = block.mean(axis=0)
    energies = np.einsum("it,it->i", block, block)
    if np.einsum("t,t", mean, mean) * len(block) ** 2 < _CANCELLING_SHARE * energies.sum():
        is_opposed = np.einsum("it,t->i", block, block[energies.argmax()]) < 0
        mean = np.where(is_opposed[:, None], -block, block).mean(axis=0)
    return mean


class Mixer:
    """Surround sound has its dialogue in the centre, and loud music in the other channels.

    So the others are turned down while the centre holds speech. At all other times every channel
    counts the same, which keeps voices that are only in the others.
    """

    def __init__(self, model: Session) -> None:
        self._detector = SpeechDetector(model)
        self._recent_speech = np.zeros(_HOLD_FRAMES, np.bool_)
        self._last_share = 0.0

    def mixed(self, block: Floats, centre: int | None) -> Floats:
        mean = mix_down(block)
        if centre is None or centre >= len(block):
            return mean
        probabilities = self._detector.probabilities(in_frames(block[centre]))
        is_speech = np.append(self._recent_speech, probabilities >= _CENTRE_SPEECH_PROBABILITY)
        self._recent_speech = is_speech[-_HOLD_FRAMES:]
        is_favoured = widened(is_speech, _LEAD_FRAMES, _HOLD_FRAMES)[_HOLD_FRAMES:]
        shares = np.append(self._last_share, is_favoured * _CENTRE_SHARE)
        self._last_share = shares[-1]
        share = np.interp(np.arange(len(mean)) / FRAME_SAMPLES, np.arange(len(shares)), shares)
        return np.asarray(mean + share * (block[centre] - mean), np.float32)
