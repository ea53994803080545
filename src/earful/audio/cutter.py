"""Cuts a stream of one channel into windows, at its pauses.

Every decision is made frame by frame, so the result does not depend on how the audio arrives.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from earful.audio.vad import FRAME_S, FRAME_SAMPLES, in_frames, runs_of
from earful.request.options import Options
from earful.window import MAX_WINDOW_S, SAMPLE_RATE, Floats, Span

# Speech that has begun goes on until its probability falls below this share of the threshold.
RELEASE_SHARE = 0.7
# A place to cut is judged by this many frames around it. That is more than a pause between words,
# so a pause between sentences wins.
_PAUSE_FRAMES = 15
# Under loud music, speech may reach only this share of the threshold, but stays there for long.
# Such audio is kept with the clear speech beside it, so that the recogniser can judge it.
_FAINT_SHARE = 0.1
_FAINT_FRAMES, _OF_LAST_FRAMES = 20, 31
# A model doubles or invents words at a cut inside speech. So there a window runs on for this long,
# and the two are joined where their words agree.
_SEAM_FRAMES = round(3.0 / FRAME_S)
_CLEAR_FRAMES = 3  # without speech on each side of a cut, which then needs no overlap
_LEAST_BATCH_FRAMES = round(12 / FRAME_S)  # each call of the detector costs time in Python


@dataclass(frozen=True)
class Cut:
    start_sample: int
    samples: Floats
    speech: tuple[Span, ...]  # from the cut's start
    speech_probability: float  # the mean over its speech
    continues: bool = False  # it ends inside speech, because it grew too long
    overlaps: bool = False  # with the cut before it or the one after it


class Cutter:
    def __init__(
        self,
        options: Options,
        detect: Callable[[Floats], Floats],
        joins_seams: bool = False,
    ) -> None:
        self._options = options
        self._detect = detect
        self._max_frames = int(min(options.vad_max_speech_duration_s, MAX_WINDOW_S) / FRAME_S)
        self._overlap = min(round(options.vad_samples_overlap / FRAME_S), self._max_frames // 4)
        self._seam = max(self._overlap, min(_SEAM_FRAMES, self._max_frames // 4) * joins_seams)
        self._overlapped_until = 0  # the sample at which the last cut that ran on ended
        self._pad = min(_frames_in(options.vad_speech_pad_ms), self._max_frames // 4)
        self._min_silence = max(1, _frames_in(options.vad_min_silence_duration_ms))
        # If speech resumes before both windows have had their padding, they share the pause.
        self._closing_pause = 2 * self._pad
        self._min_speech = max(1, _frames_in(options.vad_min_speech_duration_ms))
        # The audio that may still become part of a window. Frame numbers count from its start.
        self._samples = np.zeros(0, np.float32)
        self._probabilities: list[float] = []
        self._is_speech: list[bool] = []
        self._dropped_frames = 0
        self._in_speech = False
        self._were_faint: deque[bool] = deque(maxlen=_OF_LAST_FRAMES)
        self._last_speech: int | None = None  # None while no window is open
        self._continues = False  # the open window's speech began in the one before

    @property
    def held_from_sample(self) -> int:
        """No later cut starts before this."""
        return self._dropped_frames * FRAME_SAMPLES

    def push(self, samples: Floats) -> list[Cut]:
        self._samples = np.concatenate([self._samples, samples])
        start = len(self._probabilities) * FRAME_SAMPLES
        stop = len(self._samples) // FRAME_SAMPLES * FRAME_SAMPLES
        is_enough = stop - start >= _LEAST_BATCH_FRAMES * FRAME_SAMPLES
        return self._take_frames(self._samples[start:stop]) if is_enough else []

    def finish(self) -> list[Cut]:
        rest = self._samples[len(self._probabilities) * FRAME_SAMPLES :]
        cuts = self._take_frames(in_frames(rest))
        cuts += self._close(len(self._probabilities))
        self._drop(len(self._probabilities))
        return cuts

    def _take_frames(self, samples: Floats) -> list[Cut]:
        probabilities = self._detect(samples.reshape(-1, FRAME_SAMPLES)).tolist()
        return [cut for probability in probabilities for cut in self._take_frame(probability)]

    def _take_frame(self, probability: float) -> list[Cut]:
        threshold = self._options.vad_threshold * (RELEASE_SHARE if self._in_speech else 1)
        self._in_speech = probability >= threshold
        self._probabilities.append(probability)
        self._is_speech.append(self._in_speech)
        held = len(self._probabilities)
        is_faint = not self._in_speech and probability >= _FAINT_SHARE * self._options.vad_threshold
        self._were_faint.append(is_faint)
        stays_faint = is_faint and sum(self._were_faint) >= _FAINT_FRAMES
        wanted = self._in_speech or stays_faint or not self._options.vad
        cuts = []
        if self._last_speech is not None:
            pause = held - 1 - self._last_speech - wanted
            if pause >= self._min_silence and (wanted or pause >= self._closing_pause):
                cuts = self._close(self._last_speech + 1 + pause // 2 if wanted else held)
        if wanted:
            if self._last_speech is None:
                self._drop(len(self._probabilities) - 1 - self._pad)
            self._last_speech = len(self._probabilities) - 1
        elif self._last_speech is None:
            self._drop(len(self._probabilities) - self._pad)
        if len(self._probabilities) > self._max_frames:
            cuts += self._split()
        return cuts

    def _split(self) -> list[Cut]:
        """Ends a window that has grown too long."""
        assert self._last_speech is not None
        if self._last_speech + self._pad < self._max_frames and self._options.vad:
            return self._close(self._max_frames)
        overlap = self._overlap
        at = self._quietest_frame(self._max_frames // 2, self._max_frames - overlap)
        is_in_pause = not any(self._is_speech[max(0, at - _CLEAR_FRAMES) : at + _CLEAR_FRAMES])
        if not is_in_pause and self._seam > overlap:
            overlap = self._seam
            at = self._quietest_frame(self._max_frames // 2, self._max_frames - overlap)
        if overlap:
            self._overlapped_until = self.held_from_sample + (at + overlap) * FRAME_SAMPLES
        cuts = [self._cut(at + overlap)] if self._holds_speech(at) else []
        self._drop(at)
        self._continues = bool(cuts)
        if self._last_speech < 0:
            self._last_speech, self._continues = None, False
        return [replace(cut, continues=self._continues) for cut in cuts]

    def _quietest_frame(self, earliest: int, latest: int) -> int:
        frames = self._samples[: self._max_frames * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
        loudness = np.sqrt(np.square(frames, dtype=np.float64).mean(axis=1))
        loudness /= loudness.mean() + 1e-12
        busy = np.array(self._probabilities[: self._max_frames]) + loudness
        padding = np.full(_PAUSE_FRAMES // 2, busy.mean())
        near = np.arange(len(busy))[:, None] + np.arange(_PAUSE_FRAMES)
        around = np.concatenate([padding, busy, padding])[near].mean(axis=1)
        # `around` finds the longest pause, and `busy` picks a quiet frame within it.
        costs = (around + 0.5 * busy)[earliest:latest]
        return latest - 1 - int(costs[::-1].argmin())

    def _close(self, latest_stop: int) -> list[Cut]:
        if self._last_speech is None:
            return []
        stop = min(self._last_speech + 1 + self._pad, latest_stop, self._max_frames)
        is_lone_blip = sum(self._is_speech[:stop]) < self._min_speech and not self._continues
        cuts = [] if is_lone_blip and self._options.vad else [self._cut(stop)]
        self._last_speech, self._continues = None, False
        # What gave no window may still be needed as padding before the speech that follows.
        self._drop(stop if cuts else min(stop, len(self._probabilities) - 1 - self._pad))
        return cuts

    def _holds_speech(self, stop: int) -> bool:
        return not self._options.vad or any(self._is_speech[:stop])

    def _cut(self, stop: int) -> Cut:
        samples = self._samples[: stop * FRAME_SAMPLES].copy()
        is_speech = np.array(self._is_speech[:stop])
        end_s = len(samples) / SAMPLE_RATE
        heard = np.array(self._probabilities[:stop])[is_speech]
        speech = tuple(
            (min(first * FRAME_S, end_s), min(last * FRAME_S, end_s))
            for first, last in runs_of(is_speech)
        )
        start, probability = self.held_from_sample, float(heard.mean()) if speech else 0.0
        return Cut(start, samples, speech, probability, overlaps=start < self._overlapped_until)

    def _drop(self, frames: int) -> None:
        if frames > 0:
            self._samples = self._samples[frames * FRAME_SAMPLES :]
            del self._probabilities[:frames], self._is_speech[:frames]
            self._dropped_frames += frames
            if self._last_speech is not None:
                self._last_speech -= frames


def _frames_in(milliseconds: int) -> int:
    return math.ceil(milliseconds / 1000 / FRAME_S)
