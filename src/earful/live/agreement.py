"""Decides which words of a growing utterance are safe to show."""

import difflib
import itertools

from earful.text.words import split_words


def _bare(word: str) -> str:
    return "".join(filter(str.isalnum, word)).casefold()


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
        if not text.startswith(self.prefix):
            return ""
        words = split_words(text.removeprefix(self.prefix))
        # The last word may be cut off, and gets a full stop whether it ends a sentence or not.
        pairs = zip(words[:-1], self._guessed, strict=False)
        agreed = [
            new for new, _ in itertools.takewhile(lambda p: _bare(p[0]) == _bare(p[1]), pairs)
        ]
        self._given += agreed
        self._guessed = words[len(agreed) :]
        return "".join(agreed)

    def take_final(self, text: str, continues: bool) -> str:
        """The words of a window's final text that are still to be given.

        A window that `continues` was cut in the past, so given words may belong to the next.
        """
        words, given = split_words(text), self._given
        matcher = difflib.SequenceMatcher(None, [*map(_bare, given)], [*map(_bare, words)], False)
        given_stop, stop = 0, 0
        for match in matcher.get_matching_blocks()[:-1]:
            # A lone common word far from its place matches only by chance.
            if match.size > 2 or abs((match.a - given_stop) - (match.b - stop)) <= 2:
                given_stop, stop = match.a + match.size, match.b + match.size
        unmatched = given[given_stop:]  # taken as other spellings of as many words
        self._given = unmatched[len(words) - stop :] if continues else []
        self._guessed = []
        return "".join(words[stop + len(unmatched) :])
