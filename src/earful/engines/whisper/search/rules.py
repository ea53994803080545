"""What Whisper may say next, given what it has said so far."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from earful.engines.whisper.runtime import Choice
from earful.models.whisper.vocabulary import Vocabulary

_LATEST_FIRST_TIMESTAMP = 50  # 1 s
# Shorter repeats are common in real speech.
_LOOP_MIN_REPEATS = 4
_LOOP_MIN_TOKENS = 32


@dataclass(frozen=True)
class Rules:
    vocabulary: Vocabulary
    timestamps: bool
    ban_non_speech: bool

    def choice(
        self, said: Sequence[int], temperature: float = 0.0, draw: float = 0.0, count: int = 1
    ) -> Choice:
        text, timestamps = self._allowed(said)
        return Choice(text, timestamps, self.ban_non_speech, not said, temperature, draw, count)

    def _allowed(self, said: Sequence[int]) -> tuple[range, range]:
        """Timestamps open and close each segment, and never go back."""
        end, first, size = (
            self.vocabulary.end,
            self.vocabulary.first_timestamp,
            self.vocabulary.size,
        )
        any_text = range(end + 1)
        if not self.timestamps:
            return any_text, range(0)
        if not said:
            return range(0), range(first, first + _LATEST_FIRST_TIMESTAMP + 1)
        latest = next((token for token in reversed(said) if token >= first), first - 1)
        if said[-1] < first:  # inside a segment, which must last a while
            return any_text, range(latest + 1, size)
        if len(said) == 1 or said[-2] >= first:  # a segment has just opened
            return any_text, range(0)
        return range(end, end + 1), range(latest, size)


def looping_tail(said: Sequence[int]) -> int:
    """How many of the last tokens only repeat what came just before them; 0 if it is no loop."""
    for period in range(1, len(said) // _LOOP_MIN_REPEATS + 1):
        if said[-1] != said[-1 - period]:
            continue
        span = max(_LOOP_MIN_TOKENS, period * _LOOP_MIN_REPEATS)
        if span <= len(said) and said[period - span :] == said[-span:-period]:
            return span - period
    return 0


def tail_entropy(said: Sequence[int]) -> float:
    """whisper.cpp's measure of repetition, in nats over the last tokens. Short text has none."""
    if len(said) <= _LOOP_MIN_TOKENS:
        return math.inf
    shares = [count / _LOOP_MIN_TOKENS for count in Counter(said[-_LOOP_MIN_TOKENS:]).values()]
    return -sum(share * math.log(share) for share in shares)
