"""What the search needs from a device. Only these small values cross between the two."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from earful.engines.whisper.fold import Fold
from earful.window import Floats


@dataclass(frozen=True)
class Traits:
    """How a model behaves. traits.py decides this once, when the model is converted or loaded."""

    translates: bool = True
    reports_silence: bool = True  # with its no-speech token
    anchors: Sequence[int] = ()  # the positions of padding that folding must keep


@dataclass(frozen=True, slots=True)
class Choice:
    """Which tokens may come next, and how to pick among them."""

    text: range  # the ids of the allowed text tokens, of which the end token is the last
    timestamps: range = range(0)
    ban_non_speech: bool = True
    ban_blank: bool = False  # a lone space, and the end token
    temperature: float = 0.0
    draw: float = 0.0  # uniform in [0, 1): the quantile to sample
    count: int = 1  # how many of the best tokens to return, at temperature 0
    allowed: tuple[int, ...] = ()  # tokens that the ban on non-speech leaves alone


class Candidates(NamedTuple):
    tokens: Sequence[int]
    logprobs: Sequence[float]
    # If asked for, the alignment heads' scores before softmax: (heads, tokens, audio positions).
    attention: Floats | None = None


@dataclass(frozen=True, slots=True)
class Feed:
    """Tokens for one decoder row, replacing whatever it held from `position` on.

    Without a choice, the answer lists every control token, with no rule applied. Without tokens,
    it holds only the attention.
    """

    row: int
    position: int
    tokens: Sequence[int]
    choice: Choice | None = None
    attention: range = range(0)  # the positions whose attention to the audio is wanted


class Runtime(Protocol):
    """One worker's decoder rows. A row holds one window's audio and one token history."""

    rows: int
    encoder_batch: int  # how many windows it is worth encoding at once
    traits: Traits

    def encode(self, features: Floats, fold: Fold, row: int) -> Iterator[None]:
        """Fills a row with audio, pausing after each short piece of work."""

    def decode(self, feeds: Sequence[Feed]) -> list[Candidates]: ...

    def copy_audio(self, source_row: int, target_row: int) -> None: ...

    def copy_history(self, source_row: int, target_row: int, length: int) -> None: ...

    def rest(self) -> None: ...
