"""Tells a call with a channel for each speaker from a mix, which has every voice in each."""

import numpy as np

from earful.audio.vad import Flags
from earful.window import SAMPLE_RATE, Floats

_FRAME_SAMPLES = SAMPLE_RATE // 10
_ENOUGH_FRAMES = 6000  # ten minutes of sound
_SILENT_POWER = 1e-11
# These are ratios of power. Panning or spaced microphones give less than the lead of 8 dB.
_LEAD = 6.3
_ABOVE_NOISE = 10.0
_BELOW_PEAK = 1e-3
_LEAST_LED_SHARE = 1 / 3  # of the frames with sound
_LEAST_OWN_FRAMES = 3  # a single "yes" makes a channel somebody's


class ChannelComparison:
    """Channels are separate if at least two of them take turns at being by far the loudest.

    So a silent channel does not count, and neither does a quieter copy.
    """

    def __init__(self, channels: int) -> None:
        self._held = np.zeros((channels, 0), np.float32)
        self._powers: list[Floats] = []  # of each channel, frame by frame

    @property
    def has_heard_enough(self) -> bool:
        return len(self._powers) >= _ENOUGH_FRAMES

    def push(self, block: Floats) -> None:
        channels = len(self._held)
        block = np.pad(block[:channels], ((0, max(0, channels - len(block))), (0, 0)))
        samples = np.concatenate([self._held, block], axis=1)
        whole = samples.shape[1] // _FRAME_SAMPLES * _FRAME_SAMPLES
        frames = samples[:, :whole].reshape(channels, -1, _FRAME_SAMPLES)
        self._held = samples[:, whole:]
        powers = np.square(np.diff(frames)).mean(axis=2).T  # differences leave out hum and rumble
        self._powers.extend(powers[powers.max(axis=1) > _SILENT_POWER])

    def are_separate(self) -> bool:
        """Also true for silence, which needs no models to be labelled."""
        if not self._powers:
            return True
        powers = np.stack(self._powers)
        noise = np.quantile(powers, 0.05, axis=0)
        is_sound = powers > np.maximum(_ABOVE_NOISE * noise, _BELOW_PEAK * powers.max(axis=0))
        # A quiet caller who talks at the same time leads only once the channels are levelled.
        levelled = powers / np.maximum(powers.max(axis=0), _SILENT_POWER)
        return _take_turns(powers, is_sound) or _take_turns(levelled, is_sound)


def _take_turns(powers: Floats, is_sound: Flags) -> bool:
    leads = is_sound & (powers > _LEAD * np.sort(powers)[:, -2:-1])
    is_mostly_led = leads.sum() >= _LEAST_LED_SHARE * is_sound.any(axis=1).sum()
    return bool(is_mostly_led and (leads.sum(axis=0) >= _LEAST_OWN_FRAMES).sum() >= 2)
