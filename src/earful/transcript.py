"""What a transcription gives back. Times are seconds in the original recording."""

import functools
import re
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

TextFormat = Literal[
    "json", "text", "srt", "vtt", "tsv", "markdown", "verbose_json", "diarized_json", "rttm"
]
Format = Literal[TextFormat, "docx"]

_ALPHANUMERIC = re.compile(r"[^\W_]")


class Token(NamedTuple):
    id: int
    piece: bytes  # may be part of a character
    logprob: float

    @property
    def is_spoken(self) -> bool:
        return _is_spoken(self.piece)


@functools.lru_cache(maxsize=8192)
def _is_spoken(piece: bytes) -> bool:
    return _ALPHANUMERIC.search(piece.decode(errors="ignore")) is not None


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
    model: str | None = None  # the one that `auto` chose

    def shifted(self, by_s: float) -> "Segment":
        def moved(time_s: float) -> float:
            return round(time_s + by_s, 3)

        words = tuple(Word(w.text, moved(w.start), moved(w.end), w.probability) for w in self.words)
        return replace(self, start=moved(self.start), end=moved(self.end), words=words)


@dataclass(frozen=True, slots=True)
class Skipped:
    """Audio that sounded like speech, and gave no text."""

    start: float
    end: float
    reason: str

    def shifted(self, by_s: float) -> "Skipped":
        return Skipped(round(self.start + by_s, 3), round(self.end + by_s, 3), self.reason)


@dataclass(frozen=True, slots=True)
class Unspoken:
    """A passage of a script that was not heard, and the time that its words were given."""

    start: float
    end: float
    line: int
    text: str


@dataclass(frozen=True, slots=True)
class Turn:
    """A span in which one voice speaks. Turns of different speakers may overlap."""

    start: float
    end: float
    speaker: str


def divided(segment: Segment, word_groups: Iterable[Sequence[Word]]) -> list[Segment]:
    """A part of the segment for each group of its words, with the tokens that spell them."""
    parts, tokens, unspent_bytes = [], deque(segment.tokens), 0
    for words in word_groups:
        text = "".join(word.text for word in words)
        unspent_bytes += len(text.encode())
        own = []
        while tokens and unspent_bytes > 0:
            own.append(tokens.popleft())
            unspent_bytes -= len(own[-1].piece)
        part = replace(segment, text=text, start=words[0].start, end=words[-1].end)
        parts.append(replace(part, tokens=tuple(own), words=tuple(words) if segment.words else ()))
    return parts


def clock(time_s: float) -> str:
    """As in 0:07.5 and 1:02:07.5."""
    minutes, tenths = divmod(round(time_s * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else str(minutes)) + f":{tenths / 10:04.1f}"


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
    turns: tuple[Turn, ...] = ()  # if speakers were told apart by voice
    translated: bool = False  # the text is English, and `language` is the one that was spoken
    unspoken: tuple[Unspoken, ...] = ()  # with `align`

    @property
    def text(self) -> str:
        return text_of(self.segments).lstrip()

    @property
    def words(self) -> tuple[Word, ...]:
        return tuple(word for segment in self.segments for word in segment.words)

    @property
    def models(self) -> tuple[str, ...]:
        """The models that `auto` chose. Empty with any other model."""
        return tuple(sorted({segment.model for segment in self.segments if segment.model}))
