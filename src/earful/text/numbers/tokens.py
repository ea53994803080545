"""Words as the rules see them: a row of keys, in which each punctuation mark is a key too.

So no rule reads across punctuation unless it means to. A hyphen inside a word counts as a space.
"""

import re
import unicodedata
from collections.abc import Container, Sequence
from functools import lru_cache
from typing import NamedTuple

from earful.text.numbers.lexicons import Lexicon, word_set

_PIECE = re.compile(r"\w+(?:(?:[.,:@]|['’](?!s\b))\w+)*|['’]s\b|(?<!\w)-|-(?!\w)|[^\s-]")
_ACCENT = re.compile("[\u0300-\u036f]")
_ITALIAN_ELISION = re.compile("cent(?=ott|un)")

# What may stand between a cue and its number, as in "zip code is".
LINKS = word_set("is was number code 's it that : , of")


class Token(NamedTuple):
    key: str  # in lower case and without accents
    start: int  # where it is in its word
    stop: int


class Reading(NamedTuple):
    """What a rule makes of the tokens up to `stop`. With no text, they stay as they are."""

    stop: int
    text: str | None = None


def _keys(piece: str, lexicon: Lexicon) -> list[str]:
    key = piece.casefold()
    if len(key) > 1:  # "é" and "è" mean "is", where "e" means "and"
        key = _ACCENT.sub("", unicodedata.normalize("NFD", key))
    if lexicon.writes_one_word:
        whole = _ITALIAN_ELISION.sub("cento", key)
        parts = lexicon.part_pattern.findall(whole)
        if "".join(parts) == whole and lexicon.conjunction not in (parts[0], parts[-1]):
            return parts
    return [key]


@lru_cache(maxsize=8192)
def _tokens_of(word: str, lexicon: Lexicon) -> tuple[Token, ...]:
    pieces = _PIECE.finditer(word)
    return tuple(Token(key, *piece.span()) for piece in pieces for key in _keys(piece[0], lexicon))


class Tokens:
    def __init__(self, words: Sequence[str], lexicon: Lexicon) -> None:
        self.words = words
        self.lexicon = lexicon
        self.tokens: list[Token] = []
        self.word_indexes: list[int] = []
        for index, word in enumerate(words):
            found = _tokens_of(word, lexicon)
            self.tokens += found
            self.word_indexes += [index] * len(found)

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, at: int) -> str:
        """The key, which is empty beyond both ends."""
        return self.tokens[at].key if 0 <= at < len(self.tokens) else ""

    def raw(self, at: int) -> str:
        if not self[at]:
            return ""
        return self.words[self.word_indexes[at]][self.tokens[at].start : self.tokens[at].stop]

    def is_word(self, at: int) -> bool:
        return self[at][:1].isalnum()

    def is_numeral(self, at: int) -> bool:
        return self[at][:1].isdigit()

    def is_number(self, at: int) -> bool:
        return self[at] in self.lexicon.number_words or self.is_numeral(at)

    def is_name(self, at: int) -> bool:
        return self.raw(at)[:1].isupper() and self[at].split("'")[0] != "i"

    def is_attached(self, at: int) -> bool:
        """Whether the token carries on a word, as after a hyphen."""
        return at > 0 and self.is_word(at) and self.word_indexes[at - 1] == self.word_indexes[at]

    def after(self, at: int, phrases: str) -> int | None:
        """Where one of `phrases` ends, if it starts here. They have "_" for a space."""
        for phrase in phrases.split():
            keys = phrase.split("_")
            if all(self[at + offset] == key for offset, key in enumerate(keys)):
                return at + len(keys)
        return None

    def follows(self, at: int, phrases: str) -> bool:
        return any(self.after(at - 1 - phrase.count("_"), phrase) for phrase in phrases.split())

    def is_cued(self, at: int, cues: Container[str]) -> bool:
        for before in range(at - 1, at - 5, -1):
            if self[before] in cues:
                return True
            if self[before] not in LINKS:
                break
        return False
