"""Decides which words of a growing utterance are safe to show."""

import itertools

from earful.text.words import bare, count_covered, split_words


class Agreement:
    """Follows one window after another. Words that it gives out are never taken back."""

    def __init__(self) -> None:
        self._given: list[str] = []  # of the open window
        self._guessed: list[str] = []  # after those, by the last decode

    @property
    def prefix(self) -> str:
        """What the next partial decode must start with."""
        return "".join(self._given)

    def take_partial(self, text: str) -> str:
        """The new words on which this decode and the last agree."""
        words = split_words(text)
        words = words[count_covered(self._given, words) :]
        # The last word may be cut off, and gets a full stop whether it ends a sentence or not.
        pairs = zip(words[:-1], self._guessed, strict=False)
        agreed = [new for new, _ in itertools.takewhile(lambda p: bare(p[0]) == bare(p[1]), pairs)]
        self._given += agreed
        self._guessed = words[len(agreed) :]
        return "".join(agreed)

    def take_final(self, text: str, continues: bool) -> str:
        """The words of a window's final text that are still to be given.

        A window that `continues` was cut in the past, so given words may belong to the next.
        """
        words = split_words(text)
        covered = count_covered(self._given, words)
        self._given = (
            self._given[len(words) - covered :] if continues and covered > len(words) else []
        )
        self._guessed = []
        return "".join(words[covered:])
