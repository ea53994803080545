"""The user's names and terms: how they are said, and which words stand for one."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from earful.text.rewriting import Rewrite
from earful.text.words import bare

_LONGEST_TERM = 100  # in characters. A longer one is a prompt, and would only slow the search.
_MAX_WORDS_IN_TERM = 8
# Parakeet has no tokens for most symbols, and writes "C#" as it is said.
_SAID_AS = {"#": " sharp ", "+": " plus ", "&": " and ", "@": " at ", "/": " ", "_": " "}
_SYMBOL = re.compile(f"[{''.join(_SAID_AS)}]")
_CLOSING_MARKS = re.compile(r"\W*$")


def tidied(terms: Iterable[str]) -> Iterator[str]:
    for term in terms:
        visible = "".join(each for each in term if unicodedata.category(each) != "Cf")
        typed = unicodedata.normalize("NFKC", visible).replace("’", "'")
        typed = " ".join(typed.split()).strip("\"'“”„‘«» ")
        if bare(typed) and len(typed) <= _LONGEST_TERM:
            yield typed


def as_said(term: str) -> str:
    return " ".join(_SYMBOL.sub(lambda symbol: _SAID_AS[symbol[0]], term).split())


class Terms:
    def __init__(self, keywords: Iterable[str]) -> None:
        self._by_sound = {bare(as_said(t)): t for t in tidied(keywords) if _SYMBOL.search(t)}

    def rewrites(self, words: Sequence[str]) -> Iterator[Rewrite]:
        """Writes "C sharp" as "C#"."""
        stop = 0
        for at in range(len(words) if self._by_sound else 0):
            for run in (words[at : at + count] for count in range(_MAX_WORDS_IN_TERM, 0, -1)):
                if at >= stop and (term := self._by_sound.get(_sound_of(run))):
                    stop = at + len(run)
                    yield Rewrite(at, stop, f" {term}{_CLOSING_MARKS.findall(run[-1])[0]}")


def _sound_of(run: Sequence[str]) -> str:
    """Nothing across a comma, nor for one ordinary word: the German "ab" is not "A/B"."""
    is_ordinary = len(run) == 1 and not run[0].isupper()
    return "" if is_ordinary or any(w.endswith(",") for w in run[:-1]) else bare("".join(run))
