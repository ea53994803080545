"""What the pools need from any engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from earful.window import Window, WindowResult

Outcomes = dict[int, WindowResult | Exception]


@dataclass(frozen=True)
class Capabilities:
    languages: tuple[str, ...]
    detects_language: bool = False
    language_hint: bool = False
    language_shortlist: bool = False
    segment_timestamps: bool = False  # if not, a segment is a whole window
    word_timestamps: bool = False
    translation: bool = False
    prompt: bool = False
    beam_search: bool = False
    temperature: bool = False
    logprobs: bool = False
    # Words before a turn ends, which takes cheap short windows.
    live_words: bool = False
    # It goes on from its last window of the same `stream`, and never takes a word back.
    streaming: bool = False
    keyword_boosting: bool = False  # the search favours keywords, so they need no prompt
    verbatim: bool = False  # it writes fillers and spells numbers out, unless its text is tidied
    # It cannot be told a language, and writes nonsense for one that it lacks. So such a language
    # is refused, and a reply's language is the one that was given, or is told from the text.
    language_from_text: bool = False
    needs_language: bool = False  # it detects none, and takes all speech for the one it is told


class Engine(Protocol):
    """One worker's running batch. Only `drop` may be called from other threads."""

    capacity: int  # in rows

    def rows_for(self, window: Window) -> int:
        """How much of the capacity this window takes; never more than all of it."""

    def admit(self, key: int, window: Window) -> None: ...

    def step(self, keys: Sequence[int]) -> Outcomes:
        """Advances some of these windows a little, and returns and forgets those that ended.

        Windows left out are paused. An exception means that the engine itself is lost.
        """

    def drop(self, key: int) -> None: ...

    def rest(self) -> None:
        """Gives back working memory. Called when no window is admitted."""


class Model(Protocol):
    """Loaded weights, shared by the engines made from them."""

    capabilities: Capabilities
    description: str  # the engine and device, for the log
    workers: int  # as many as were asked for, and at least one for each GPU
    workers_share_cores: bool  # if so, one that pauses makes the others faster

    def new_engine(self, worker_index: int, max_rows: int | None = None) -> Engine:
        """Its capacity is what fits in memory, up to `max_rows`."""

    def close(self) -> None:
        """Frees the weights. Called once no engine is left."""
