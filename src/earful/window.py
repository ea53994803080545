"""The unit of work: at most 30 s of one channel, and its result. Both are plain and picklable."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from earful.request.options import Options
from earful.transcript import Segment, Skipped

SAMPLE_RATE = 16_000
MAX_WINDOW_S = 30
_SPEECH_MARGIN_S = 0.1
_QUIET_SAMPLES = SAMPLE_RATE // 20

Floats = NDArray[np.float32]
Span = tuple[float, float]  # start and end, in seconds


class Priority(IntEnum):
    INTERACTIVE = 0  # somebody is waiting on a short recording
    BULK = 1  # part of a long one, or of a job
    PARTIAL = 2  # a guess at speech that is still going on; it can wait, or be dropped


@dataclass(frozen=True, eq=False)
class Window:
    samples: Floats
    options: Options = field(default_factory=Options)
    offset_s: float = 0.0  # in the recording
    channel: int = 0
    priority: Priority = Priority.INTERACTIVE
    language: str | None = None  # None to detect it
    may_change_language: bool = False  # if the speech is clearly in another one
    language_only: bool = False  # only the probabilities of its languages are wanted
    is_tail: bool = False  # of live speech whose start has been heard, in `language`
    stream: str = ""  # names the live speech that it holds so far, for a model that streams
    context: str = ""  # the text before this window
    favoured: tuple[str, ...] = ()  # the terms to put first, if not all hints fit
    needs_words: bool = False  # with their times, even if the options do not ask for them
    max_decodes: int = 32  # for an engine that can try again on the audio that it has encoded
    speech: tuple[Span, ...] = ()  # where the detector heard speech, from the window's start
    speech_probability: float = 1.0  # the detector's mean over that speech
    gain: float = 1.0  # by which the samples were scaled, to bring them to a usual level

    @property
    def duration_s(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def is_guess(self) -> bool:
        """It gets one greedy try, since another guess follows soon."""
        return self.priority == Priority.PARTIAL

    @property
    def times_words(self) -> bool:
        return self.needs_words or self.options.word_timestamps

    @property
    def pauses(self) -> list[Span]:
        """Between its speech, the longest first."""
        pauses = ((before[1], after[0]) for before, after in itertools.pairwise(self.speech))
        return sorted(pauses, key=lambda pause: pause[0] - pause[1])

    @property
    def speech_end_s(self) -> float:
        """The end of the last speech, or of the window if the detector heard none."""
        return self.speech[-1][1] if self.speech else self.duration_s

    def peak(self, start_s: float, end_s: float) -> float:
        """The largest swing of the samples in this span, at the recording's own level."""
        samples = self.samples[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)]
        return float(np.ptp(samples)) / 2 / self.gain if len(samples) else 0.0

    def quietest_s(self, start_s: float, end_s: float) -> float:
        """The best place in this span to cut between two words."""
        first = min(len(self.samples), max(0, round(start_s * SAMPLE_RATE)))
        totals = np.abs(self.samples[first : round(end_s * SAMPLE_RATE)]).cumsum(dtype=np.float64)
        if len(totals) <= _QUIET_SAMPLES:
            return first / SAMPLE_RATE
        quietest = int((totals[_QUIET_SAMPLES:] - totals[:-_QUIET_SAMPLES]).argmin())
        return (first + quietest + _QUIET_SAMPLES // 2) / SAMPLE_RATE

    def speech_s(self, start_s: float = 0.0, end_s: float = MAX_WINDOW_S) -> float:
        return seconds_within(self.speech, start_s, end_s)

    def tightened(self, start_s: float, end_s: float) -> Span:
        """The span without the silence at its ends, which models count as part of a segment."""
        if spoken := spans_within(self.speech, start_s, end_s):
            start_s = max(start_s, spoken[0][0] - _SPEECH_MARGIN_S)
            end_s = min(end_s, spoken[-1][1] + _SPEECH_MARGIN_S)
        return start_s, end_s

    def part(self, start_s: float, end_s: float) -> "Window":
        speech = spans_within(self.speech, start_s, end_s)
        return replace(
            self,
            samples=self.samples[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)],
            offset_s=self.offset_s + start_s,
            stream="",
            speech=tuple((start - start_s, end - start_s) for start, end in speech),
        )


@dataclass(frozen=True)
class WindowResult:
    """An engine's evidence, on which `recognition` decides. Times count from the window's start."""

    segments: tuple[Segment, ...] = ()
    language: str | None = None  # that it was decoded in, if the model takes one
    language_probabilities: Mapping[str, float] = field(default_factory=dict)
    gaps: tuple[Span, ...] = ()  # speech that the decoder passed over
    dropped: tuple[Skipped, ...] = ()  # text that a guard threw away
    # "unfinished": the decoder stopped before the speech did, and cannot tell where.
    # "unsound": none of its tries passed all of the engine's guards.
    ending: Literal["complete", "unfinished", "unsound"] = "complete"
    is_reviewed: bool = False  # the engine has held its text against the audio itself
    decodes: int = 1  # how many of `max_decodes` it used


def spans_within(spans: Iterable[Span], start_s: float, end_s: float) -> list[Span]:
    clipped = ((max(start, start_s), min(end, end_s)) for start, end in spans)
    return [(start, end) for start, end in clipped if start < end]


def seconds_within(spans: Iterable[Span], start_s: float, end_s: float) -> float:
    return sum(end - start for start, end in spans_within(spans, start_s, end_s))
