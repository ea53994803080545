"""Keeps decoded audio on its container's clock, so that times match the film and the player.

Timestamps and samples can part in three ways. A jump forward is a gap, which silence fills. A jump
back is a reset of the clock, which is ignored. A slow drift is taken up by stretching the audio.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterator

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags

from earful.audio.files.frames import Decoded
from earful.window import SAMPLE_RATE, Floats

# These are bare rows of frames. FFmpeg makes up their times, wrongly once the rate changes.
_FORMATS_WITHOUT_CLOCK = frozenset({
    "aac", "mp3", "ac3", "eac3", "dts", "loas", "amr", "wav", "w64", "aiff", "au", "caf",
})  # fmt: skip
_JITTER_S = 0.1  # ordinary timestamps are off by less than this
_IN_STEP_S = 0.01  # stretching stops once the audio is this close to the clock
_MAX_DRIFT_S = 0.5  # further apart than this, stretching has failed to keep up
_MAX_STRETCH = 0.1
_LONG_GAP_S = 10.0  # a longer one is believed only if audio follows it
_LONGEST_DROPOUT_S = 3600.0  # in a broadcast, a longer jump is a reset of the clock
_LOOKAHEAD_FRAMES = 100  # a damaged timestamp misplaces fewer frames than this


class Clock:
    def __init__(
        self, container: InputContainer, start_s: float, note_damage: Callable[[], None]
    ) -> None:
        """The container's audio begins `start_s` into the recording."""
        self.position_s = self._start_s = start_s
        self._note_damage = note_damage
        self._has_timestamps = container.format.name not in _FORMATS_WITHOUT_CLOCK
        self._may_reset = Flags.ts_discont in Flags(container.format.flags)
        first_s = (container.start_time or 0) / av.time_base
        self._last_timestamp_s = first_s + (container.duration or np.inf) / av.time_base
        self._zero_s = first_s - start_s  # the timestamp of the recording's start
        self._lag_s = 0.0  # how far the audio is behind the timestamps
        self._was_drifting = False
        self._ahead: deque[Decoded] = deque()
        self._mistimed_frames = 0

    def placed(self, frames: Iterator[Decoded]) -> Iterator[Decoded]:
        """Each frame, with the seconds of silence that belong before it."""
        while decoded := self._ahead.popleft() if self._ahead else next(frames, None):
            frame, gap_s = decoded
            if self._mistimed_frames:
                self._mistimed_frames -= 1
            elif self._has_timestamps and (time_s := frame.time) is not None:
                gap_s = self._gap_s(frame, time_s, frames)
            if gap_s <= _JITTER_S:
                gap_s = 0.0
            elif self.position_s > self._start_s:  # a track may simply start late
                self._note_damage()
            self.position_s += gap_s + frame.samples / frame.sample_rate
            yield frame, gap_s

    @property
    def is_drifting(self) -> bool:
        return abs(self._lag_s) > (_IN_STEP_S if self._was_drifting else _JITTER_S)

    def stretched(self, samples: Floats) -> Floats:
        """The latest audio, made longer or shorter if it has drifted from the clock."""
        self._was_drifting = self.is_drifting
        count = samples.shape[1]
        most = count * _MAX_STRETCH
        added = int(np.clip(self._lag_s * SAMPLE_RATE, -most, most)) if self._was_drifting else 0
        if not added:
            return samples
        self.position_s += added / SAMPLE_RATE
        self._lag_s -= added / SAMPLE_RATE
        resampled = np.fft.irfft(
            np.fft.rfft(samples, norm="forward"), count + added, norm="forward"
        )
        return resampled.astype(np.float32)

    def _gap_s(self, frame: av.AudioFrame, time_s: float, frames: Iterator[Decoded]) -> float:
        lag_s = time_s - self._zero_s - self.position_s
        jump_s = lag_s - self._lag_s
        if jump_s <= _JITTER_S and abs(lag_s) <= _MAX_DRIFT_S:
            self._lag_s = lag_s
            return 0.0
        if abs(jump_s) > _JITTER_S:
            self._ahead += itertools.islice(frames, _LOOKAHEAD_FRAMES - len(self._ahead))
            if (mistimed := self._frames_until_undone(frame, time_s, jump_s)) is not None:
                self._mistimed_frames = mistimed
                if abs(jump_s) > _MAX_DRIFT_S:
                    self._note_damage()
                return 0.0
        self._lag_s = 0.0
        if lag_s > _LONG_GAP_S and not self._is_believable(time_s, lag_s):
            self._note_damage()
        elif lag_s > 0:
            return lag_s
        self._zero_s += lag_s
        return 0.0

    def _frames_until_undone(
        self, frame: av.AudioFrame, time_s: float, jump_s: float
    ) -> int | None:
        """If the timestamps soon jump back, how many more frames are mistimed until then."""
        for count, (later, _) in enumerate(self._ahead):
            time_s += frame.samples / frame.sample_rate
            if later.time is not None and abs(later.time - time_s + jump_s) < abs(jump_s) / 2:
                return count
            frame = later
        return None

    def _is_believable(self, time_s: float, gap_s: float) -> bool:
        """Believing one damaged timestamp could add hours of silence."""
        if self._may_reset:
            return bool(self._ahead) and gap_s <= _LONGEST_DROPOUT_S
        return bool(self._ahead) and time_s <= self._last_timestamp_s + _LONG_GAP_S
