"""Decides which words of a growing utterance are stable enough never to be taken back."""

import itertools
from collections.abc import Sequence

from earful.text.words import bare, count_covered
from earful.transcript import Word


class Agreement:
    """Follows one part of a turn after another."""

    def __init__(self) -> None:
        self._given: list[str] = []  # of the open part
        self._guessed: list[str] = []  # after those, by the last decode

    def take_partial(self, words: Sequence[Word], open_count: int, is_sure: bool) -> list[Word]:
        """The new words on which this decode and the last agree. A sure decode needs no other.

        The last `open_count` words may still change with what follows.
        """
        covered = count_covered(self._given, [word.text for word in words])
        agreed = list(words[covered : max(0, len(words) - open_count)])
        if not is_sure:
            pairs = zip(agreed, self._guessed, strict=False)
            same = itertools.takewhile(lambda pair: bare(pair[0].text) == bare(pair[1]), pairs)
            agreed = [word for word, _ in same]
        self._given += [word.text for word in agreed]
        self._guessed = [word.text for word in words[covered + len(agreed) :]]
        return agreed

    def take_final(self, words: Sequence[Word], continues: bool) -> list[Word]:
        """The words of a part's final text that are still to be given.

        A part that `continues` was cut in the past, so given words may belong to the next.
        """
        covered = count_covered(self._given, [word.text for word in words])
        self._given = (
            self._given[len(words) - covered :] if continues and covered > len(words) else []
        )
        self._guessed = []
        return list(words[covered:])
