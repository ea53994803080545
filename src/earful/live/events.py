"""What a live session reports. Turns are numbered from 1, and times count from the first audio."""

from dataclasses import dataclass

from earful.errors import EarfulError
from earful.transcript import Transcript


@dataclass(frozen=True)
class SpeechStarted:
    turn: int
    at_s: float


@dataclass(frozen=True)
class SpeechStopped:
    turn: int
    at_s: float


@dataclass(frozen=True)
class Committed:
    """The turn's audio is complete. Its `Final` or `Failed` follows."""

    turn: int


@dataclass(frozen=True)
class Words:
    """To be appended to the turn's earlier words."""

    turn: int
    text: str


@dataclass(frozen=True)
class Final:
    """Decoded afresh from the whole audio, so it may correct the turn's words."""

    turn: int
    transcript: Transcript


@dataclass(frozen=True)
class Failed:
    turn: int
    error: EarfulError


Event = SpeechStarted | SpeechStopped | Committed | Words | Final | Failed
