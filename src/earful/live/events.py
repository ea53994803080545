"""What a live session reports. Times count from the stream's first audio.

A turn's events come in this order, though its text may still come after the next turn has begun:

    Started (if turns are detected)
    Interim, Words, Part, ProbablyEnded, Resumed (any number of each)
    Ended, and then Final or Failed; the turn's last text events may come between the two
"""

from dataclasses import dataclass
from typing import Literal

from earful.errors import EarfulError
from earful.transcript import Segment, Transcript, Word

# "pause": it was long enough for the turn's rules. "timeout": the rules' longest pause passed, or
# the audio stopped coming. "commit": the client ended it. "shutdown": the server cut it short.
Cause = Literal["pause", "timeout", "commit", "shutdown"]


@dataclass(frozen=True)
class Event:
    turn: int  # from 1, over all channels
    channel: int


@dataclass(frozen=True)
class Started(Event):
    at_s: float  # with the padding before its speech


@dataclass(frozen=True)
class Interim(Event):
    """All words since the turn's last `Part`. The next text may revise any of them."""

    words: tuple[Word, ...]
    language: str | None
    until_s: float  # the audio was heard up to here
    end_confidence: float  # that the turn is over

    @property
    def segment(self) -> Segment:
        text, words = "".join(word.text for word in self.words), self.words
        return Segment(text, words[0].start, words[-1].end, words=words, language=self.language)


@dataclass(frozen=True)
class Words(Event):
    """Stable words, to be appended to the turn's earlier ones. They are never taken back."""

    words: tuple[Word, ...]
    opens_turn: bool

    @property
    def text(self) -> str:
        text = "".join(word.text for word in self.words)
        return text.lstrip() if self.opens_turn else text


@dataclass(frozen=True)
class ProbablyEnded(Interim):
    """Unless `Resumed` follows, these are the turn's last words."""


@dataclass(frozen=True)
class Resumed(Event):
    """Takes `ProbablyEnded` back."""

    at_s: float


@dataclass(frozen=True)
class Part(Event):
    """The final text of a long turn since its last `Part`. The turn goes on."""

    segments: tuple[Segment, ...]
    until_s: float


@dataclass(frozen=True)
class Ended(Event):
    """The turn's audio is complete."""

    at_s: float  # with the padding after its speech
    cause: Cause
    was_detected: bool  # so it had a `Started`


@dataclass(frozen=True)
class Final(Event):
    """The whole turn. It may correct the stable words, but not a `Part`."""

    transcript: Transcript  # each segment has timed words
    last_part: tuple[Segment, ...]  # those of its segments that no `Part` has given
    until_s: float
    cause: Cause
    end_confidence: float


@dataclass(frozen=True)
class Failed(Event):
    error: EarfulError
