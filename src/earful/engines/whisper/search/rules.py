"""What Whisper may say next, given what it has said so far."""

from collections.abc import Sequence
from dataclasses import dataclass

from earful.engines.whisper.runtime import Choice
from earful.engines.whisper.search.guards import looping_tail
from earful.models.whisper.vocabulary import Vocabulary

_LATEST_FIRST_TIMESTAMP = 50  # 1 s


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

    def surplus(self, said: Sequence[int]) -> int:
        """How many of the last tokens must be taken back, because the decoder is in a loop."""
        return looping_tail(said)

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
