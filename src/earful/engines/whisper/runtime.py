"""What the search needs from a device. Only these small values cross between the two."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from earful.kernels.interface import Pick
from earful.window import Floats


@dataclass(frozen=True)
class Traits:
    """How a model behaves. traits.py decides this once, when the model is converted or loaded."""

    translates: bool = True
    reports_silence: bool = True  # with its no-speech token
    anchors: Sequence[int] = ()  # the positions of padding that folding must keep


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
    choice: Pick | None = None
    attention: range = range(0)  # the positions whose attention to the audio is wanted


class Runtime(Protocol):
    """What the search needs from a worker's decoder rows, apart from the answers to its feeds."""

    traits: Traits

    def copy_history(self, source_row: int, target_row: int, length: int) -> None: ...
