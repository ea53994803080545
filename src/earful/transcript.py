"""What a transcription gives back. Times are seconds in the original recording."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple


class Token(NamedTuple):
    id: int
    piece: bytes  # may be part of a character
    logprob: float


@dataclass(frozen=True, slots=True)
class Word:
    """`text` keeps its leading space and punctuation, so that words join into their segment."""

    text: str
    start: float
    end: float
    probability: float


@dataclass(frozen=True, slots=True)
class Segment:
    """`text` keeps its leading space, so that segments join into the transcript."""

    text: str
    start: float
    end: float
    tokens: tuple[Token, ...] = ()
    words: tuple[Word, ...] = ()
    language: str | None = None
    speaker: str | None = None
    temperature: float = 0.0
    avg_logprob: float = 0.0
    compression_ratio: float = 0.0
    no_speech_prob: float = 0.0

    def shifted(self, by_s: float) -> "Segment":
        def moved(time_s: float) -> float:
            return round(time_s + by_s, 3)

        words = tuple(replace(w, start=moved(w.start), end=moved(w.end)) for w in self.words)
        return replace(self, start=moved(self.start), end=moved(self.end), words=words)


@dataclass(frozen=True, slots=True)
class Skipped:
    """Audio that sounded like speech, and gave no text."""

    start: float
    end: float
    reason: str

    def shifted(self, by_s: float) -> "Skipped":
        return Skipped(round(self.start + by_s, 3), round(self.end + by_s, 3), self.reason)


def text_of(segments: Iterable[Segment]) -> str:
    return "".join(segment.text for segment in segments)


@dataclass(frozen=True)
class Transcript:
    segments: tuple[Segment, ...]
    duration: float  # of the whole recording
    language: str | None  # None when no speech was found and none was given
    language_probabilities: Mapping[str, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    truncated: bool = False  # by max_tokens
    skipped: tuple[Skipped, ...] = ()

    @property
    def text(self) -> str:
        return text_of(self.segments).lstrip()

    @property
    def words(self) -> tuple[Word, ...]:
        return tuple(word for segment in self.segments for word in segment.words)
