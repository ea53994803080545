"""What Whisper may say next, given what it has said so far."""

from collections.abc import Sequence
from dataclasses import dataclass

from earful.engines.networks.whisper.features import SECONDS_PER_POSITION
from earful.kernels.interface import Pick
from earful.models.whisper.vocabulary import Vocabulary

_LATEST_FIRST_TIMESTAMP = 50  # 1 s


@dataclass(frozen=True)
class Rules:
    vocabulary: Vocabulary
    timestamps: bool
    banned: Sequence[int] = ()
    speaks_until_s: float = 0.0  # a segment that opens before this time must hold text

    def choice(
        self, said: Sequence[int], temperature: float = 0.0, draw: float = 0.0, count: int = 1
    ) -> Pick:
        blank = () if said else (self.vocabulary.space, self.vocabulary.end)
        return Pick(*self._allowed(said), (*self.banned, *blank), temperature, draw, count)

    def ends_unpunctuated(self, said: Sequence[int], token: int) -> bool:
        """Whether `token` would close a segment straight after a word."""
        is_timestamp = token >= self.vocabulary.first_timestamp
        return is_timestamp and bool(said) and self.vocabulary.is_spoken(said[-1])

    def _allowed(self, said: Sequence[int]) -> tuple[range, range]:
        """Timestamps open and close each segment, and never go back."""
        vocabulary = self.vocabulary
        end, first, size = vocabulary.end, vocabulary.first_timestamp, vocabulary.size
        any_text = range(end + 1)
        if not self.timestamps:
            return any_text, range(0)
        if not said:
            return range(0), range(first, first + _LATEST_FIRST_TIMESTAMP + 1)
        latest = next((token for token in reversed(said) if token >= first), first - 1)
        if said[-1] < first:  # inside a segment, which must last a while
            return any_text, range(latest + 1, size)
        if len(said) == 1:
            return any_text, range(0)
        if said[-2] >= first:  # a later segment has just opened
            # Whisper was trained to stop here if the segment might run past the window, and to
            # leave it to the next window. Our windows do not overlap, so it has to go on.
            must_speak = (latest - first) * SECONDS_PER_POSITION < self.speaks_until_s
            return range(end) if must_speak else any_text, range(0)
        return range(end, end + 1), range(latest, size)
