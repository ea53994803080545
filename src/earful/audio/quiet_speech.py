"""Raises a voice that is far quieter than the audio around it.

Beside a loud speaker, the speech detector and the recogniser both take such a voice for silence.
Each long, quiet stretch is therefore listened to on its own, at full level. If it holds speech, it
is raised in the audio itself. All other audio passes unchanged.
"""

from collections.abc import Iterator

import numpy as np

from earful.audio.vad import FRAME_S, FRAME_SAMPLES, SpeechDetector, in_frames, runs_of
from earful.host.onnx import Session
from earful.window import Floats

# Audio is judged a step at a time, with a view of what follows and a memory of what came before.
_STEP_FRAMES = round(8 / FRAME_S)
_VIEW_FRAMES = 2 * _STEP_FRAMES
_MEMORY_FRAMES = round(30 / FRAME_S)
_SHORTEST_STRETCH_FRAMES = round(1 / FRAME_S)
_EDGE_FRAMES = 8  # at either end of a stretch, a loud word may still be dying away or starting
_MARGIN_FRAMES = 15  # are raised with the speech, on each side of it
# Levels, as shares of the loudest peak nearby.
_STRETCH_CEILING = 10 ** (-16 / 20)
_RAISED_LEVEL = 10 ** (-10 / 20)
_FAINTEST_LEVEL = 10 ** (-66 / 20)
_QUIET_VOICE_LEVEL = 10 ** (-19 / 20)
# A short stretch that comes near its ceiling may be only the soft words of a louder voice.
_LONG_STRETCH_FRAMES = round(2.5 / FRAME_S)
_SHORT_STRETCH_HEADROOM = 10 ** (-9 / 20)
_CEILING_STEP = 10 ** (-4 / 20)
_LEAST_SWING = 3.0  # speech peaks this many times higher than its pauses; steady noise does not
_LISTENING_LEVEL = 0.5
_SURE_PROBABILITY = 0.8
_LEAST_SPEECH_FRAMES = 8


class QuietSpeechRaiser:
    """Follows one channel. It returns all the samples that it is given, some seconds later."""

    def __init__(self, model: Session) -> None:
        self._model = model
        self._held = np.zeros(0, np.float32)
        self._past_peaks = np.zeros(0, np.float32)
        self._judged_frames = 0  # from the first one held

    def push(self, samples: Floats) -> Floats:
        self._held = held = np.concatenate([self._held, samples])
        while len(self._held) >= _VIEW_FRAMES * FRAME_SAMPLES:
            self._judge(in_frames(self._held[: _VIEW_FRAMES * FRAME_SAMPLES]), _STEP_FRAMES)
            self._held = self._held[_STEP_FRAMES * FRAME_SAMPLES :]
        return held[: len(held) - len(self._held)]

    def finish(self) -> Floats:
        held, self._held = self._held, self._held[:0]
        if not len(held):
            return held
        frames = in_frames(held)
        self._judge(frames, len(frames))
        return frames.reshape(-1)[: len(held)]

    def _judge(self, frames: Floats, step_frames: int) -> None:
        """Raises, in place, the quiet speech that starts within the step."""
        peaks = np.abs(frames).max(axis=1)
        loudest = max(peaks.max(), self._past_peaks.max(initial=0))
        judged = self._judged_frames
        for start, stop in _stretches(peaks, judged, len(peaks), loudest * _STRETCH_CEILING):
            if start < step_frames:
                is_unfinished = stop == len(peaks) > step_frames
                # The next step gets enough of an unfinished stretch to recognise the voice again.
                judged = stop - _STEP_FRAMES // 3 if is_unfinished else stop
                self._search(frames[:judged], peaks, start, stop, loudest, _STRETCH_CEILING)
        self._judged_frames = max(0, judged - step_frames)
        self._past_peaks = np.append(self._past_peaks, peaks[:step_frames])[-_MEMORY_FRAMES:]

    def _search(
        self, frames: Floats, peaks: Floats, start: int, stop: int, loudest: float, ceiling: float
    ) -> None:
        """Tries the stretch as a whole, and then the still quieter stretches within it."""
        inner = np.sort(peaks[start + _EDGE_FRAMES : stop - _EDGE_FRAMES])
        level, lowest_tenth = float(inner[-1]), float(inner[(len(inner) - 1) // 10])
        if level <= loudest * _FAINTEST_LEVEL or level < _LEAST_SWING * lowest_tenth:
            return
        is_long = stop - start >= _LONG_STRETCH_FRAMES
        if level < loudest * (_QUIET_VOICE_LEVEL if is_long else ceiling * _SHORT_STRETCH_HEADROOM):
            too_loud = start + np.flatnonzero(peaks[start:stop] > level)
            first = too_loud[too_loud < start + _EDGE_FRAMES].max(initial=start - 1) + 1
            last = too_loud[too_loud >= stop - _EDGE_FRAMES].min(initial=stop)
            if speech := self._speech_in(frames[first:last] * (_LISTENING_LEVEL / level)):
                raised = slice(first + speech.start, first + speech.stop)
                _raise(frames[raised], loudest * _RAISED_LEVEL / level)
                peaks[raised] = np.abs(frames[raised]).max(axis=1)
                level = loudest * _RAISED_LEVEL
        ceiling = min(ceiling, level / loudest) * _CEILING_STEP
        for inner_start, inner_stop in _stretches(peaks, start, stop, loudest * ceiling):
            self._search(frames, peaks, inner_start, inner_stop, loudest, ceiling)

    def _speech_in(self, frames: Floats) -> slice | None:
        probabilities = SpeechDetector(self._model).probabilities(frames)
        if (probabilities >= _SURE_PROBABILITY).sum() < _LEAST_SPEECH_FRAMES:
            return None
        heard = np.flatnonzero(probabilities >= 0.5)
        return slice(
            max(0, heard[0] - _MARGIN_FRAMES), min(len(frames), heard[-1] + _MARGIN_FRAMES)
        )


def _stretches(peaks: Floats, start: int, stop: int, ceiling: float) -> Iterator[tuple[int, int]]:
    """The long runs of frames that stay below the ceiling."""
    for first, last in runs_of(peaks[start:stop] < ceiling):
        if last - first >= _SHORTEST_STRETCH_FRAMES:
            yield start + first, start + last


def _raise(frames: Floats, gain: float) -> None:
    """The gain fades in and out over one frame, so that it makes no click."""
    fade = np.linspace(1 / gain, 1, FRAME_SAMPLES, dtype=np.float32)
    frames *= gain
    frames[0] *= fade
    frames[-1] *= fade[::-1]
