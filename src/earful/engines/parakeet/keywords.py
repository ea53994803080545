"""Follows a text through the user's keywords, and says what bonus it has earned.

Keywords are matched by their characters, so it does not matter how the model splits them into
tokens. A bonus is in the units of a log-probability.
"""

import bisect
import functools
from collections.abc import Iterable

from earful.text.terms import as_said, tidied

Matches = tuple[str, ...]  # each is an end of the text with which some keyword begins

# A long keyword is unlikely to fit the sound by chance, so it may be further from the best guess.
# Short words sound like many others, so the first characters together earn only as much as one.
_BONUS_PER_CHARACTER = 0.7
_FIRST_CHARACTERS = 4
_MAX_BONUS = 6.0


class Keywords:
    def __init__(self, keywords: Iterable[str]) -> None:
        said = {spelling for each in tidied(keywords) for spelling in (each, as_said(each))}
        self._whole = {f" {own}" for each in said if each for own in _spellings(each)}
        self._sorted = sorted(self._whole)

    def __bool__(self) -> bool:
        return bool(self._whole)

    def after(self, matches: Matches, piece: str) -> Matches:
        """The matches once the text has grown by this piece. One can begin with each word."""
        grown = (match + piece for match in (*matches, ""))
        return tuple(text for text in grown if text and self._begins_a_keyword(text))

    def earned(self, matches: Matches, next_piece: str = " ") -> float:
        """Only a whole keyword earns its bonus, and only if its last word ends with it."""
        if not next_piece or next_piece[0].isalnum():
            return 0.0
        return promised(tuple(match for match in matches if match in self._whole))

    def _begins_a_keyword(self, text: str) -> bool:
        at = bisect.bisect_left(self._sorted, text)
        return at < len(self._sorted) and self._sorted[at].startswith(text)


def promised(matches: Matches) -> float:
    """The bonus for the characters that have matched so far."""
    characters = max(map(len, matches), default=1) - 1
    counted = max(min(1, characters), characters - _FIRST_CHARACTERS + 1)
    return min(_MAX_BONUS, _BONUS_PER_CHARACTER * counted)


@functools.lru_cache(maxsize=16)
def keywords_of(keywords: tuple[str, ...]) -> Keywords:
    """All windows of a request have the same ones."""
    return Keywords(keywords)


def _spellings(keyword: str) -> set[str]:
    """As typed, as the start of a sentence, and as a name if it was typed all in one case."""
    spellings = {keyword, keyword[:1].upper() + keyword[1:]}
    if keyword.islower() or keyword.isupper():
        spellings.add(" ".join(word.capitalize() for word in keyword.split()))
    return spellings
