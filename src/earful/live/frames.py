"""A live channel's audio as frames of 32 ms, and windows made of some of them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from earful.audio.levels import gain_for
from earful.recognition.recognised import Recognised
from earful.request.options import Options
from earful.transcript import Segment, Skipped
from earful.window import SAMPLE_RATE, Floats, Span, Window

# A voice that is this far below the window's loudest is raised, or the model would pass over it.
_QUIET_VOICE_LEVEL, _RAISED_LEVEL = 10 ** (-19 / 20), 10 ** (-10 / 20)
_SHORTEST_RAISED_S = 0.5
_STEADY_GAIN_STEP = 4.0


class Frame(NamedTuple):
    start_s: float
    samples: Floats
    probability: float  # of speech
    is_speech: bool

    @property
    def end_s(self) -> float:
        return self.start_s + len(self.samples) / SAMPLE_RATE


def speech_spans(frames: Sequence[Frame]) -> list[Span]:
    runs = (list(run) for is_speech, run in itertools.groupby(frames, _is_speech) if is_speech)
    return [(run[0].start_s, run[-1].end_s) for run in runs]


def _is_speech(frame: Frame) -> bool:
    return frame.is_speech


class Excerpt:
    """Frames joined into a window. They lack the middles of long pauses, so its times differ."""

    def __init__(
        self, frames: Sequence[Frame], options: Options, channel: int = 0, is_steady: bool = False
    ) -> None:
        """If `is_steady`, later frames seldom change the earlier samples, as a stream needs."""
        self._starts_s = np.array([frame.start_s for frame in frames])
        edges = np.cumsum([0, *(len(frame.samples) for frame in frames)])
        self._own_starts_s = frames[0].start_s + edges[:-1] / SAMPLE_RATE
        samples = np.concatenate([frame.samples for frame in frames])
        changes = np.diff([frame.is_speech for frame in frames], prepend=False, append=False)
        speech = edges[changes].reshape(-1, 2)
        if not is_steady:
            _raise_quiet_voices(samples, speech)
        gain = float(gain_for(np.abs(samples).max()))
        if is_steady:
            gain = _STEADY_GAIN_STEP ** round(math.log(gain, _STEADY_GAIN_STEP))
        heard = [frame.probability for frame in frames if frame.is_speech]
        self.window = Window(
            samples * gain, options, frames[0].start_s, channel,
            speech=tuple(map(tuple, (speech / SAMPLE_RATE).tolist())),
            speech_probability=sum(heard) / max(1, len(heard)), gain=gain,
        )  # fmt: skip

    def span_in_stream(self, start_s: float, end_s: float) -> Span:
        """The times count from the stream's start, but as if the window had no pause cut out."""
        times_s = np.array([start_s, end_s])
        at = np.maximum(0, np.searchsorted(self._own_starts_s, times_s, "right") - 1)
        start_s, end_s = (times_s + self._starts_s[at] - self._own_starts_s[at]).round(3).tolist()
        return start_s, end_s

    def in_stream(self, heard: Recognised) -> Recognised:
        skipped = (Skipped(*self.span_in_stream(s.start, s.end), s.reason) for s in heard.skipped)
        return replace(
            heard, segments=tuple(map(self._moved, heard.segments)), skipped=tuple(skipped)
        )

    def _moved(self, segment: Segment) -> Segment:
        start_s, end_s = self.span_in_stream(segment.start, segment.end)
        spans = ((word, self.span_in_stream(word.start, word.end)) for word in segment.words)
        words = tuple(replace(word, start=span[0], end=span[1]) for word, span in spans)
        return replace(segment, start=start_s, end=end_s, words=words)


def _raise_quiet_voices(samples: Floats, speech: np.ndarray) -> None:
    """In place. Each span of `speech` takes half of the pauses around it along."""
    loudest = np.abs(samples).max()
    middles = (speech[:-1, 1] + speech[1:, 0]) // 2
    for (start, stop), around in zip(speech, np.split(samples, middles), strict=False):
        level = np.abs(samples[start:stop]).max()
        if (
            stop - start >= _SHORTEST_RAISED_S * SAMPLE_RATE
            and 0 < level < loudest * _QUIET_VOICE_LEVEL
        ):
            np.clip(around * (loudest * _RAISED_LEVEL / level), -loudest, loudest, out=around)
