"""How common a word is in a language. A word or two give `identifying` too little to go by."""

import functools
import re
from collections.abc import Mapping

_WORD = re.compile(r"[^\W\d_]+")
# On the Zipf scale, where 3 is once in a million words, and each step is ten times as often.
_EVERYDAY_ZIPF = 5.7  # "in", "we" and "work"
_COMMON_ZIPF = 4.0
_LOAN_ZIPF = 1.2  # Polish has "talk" too, but English has it thirty times as often
_LIST_NAMES = {"hr": "sh", "no": "nb", "tl": "fil"}


@functools.lru_cache(maxsize=8)
def frequencies(language: str) -> Mapping[str, float]:
    """Of the words that come at least once in a million. Empty for a language without a list."""
    import wordfreq

    path = wordfreq.available_languages("small").get(_LIST_NAMES.get(language, language))
    bands = enumerate(wordfreq.read_cBpack(path) if path else ())
    return {word: zipf for at, band in bands for zipf in [9 - at / 100] for word in band}


def is_everyday(word: str, language: str) -> bool:
    return _zipf(word, language) >= _EVERYDAY_ZIPF


def is_common(word: str, language: str) -> bool:
    return _zipf(word, language) >= _COMMON_ZIPF


def is_rare(word: str, language: str) -> bool:
    return bool(frequencies(language)) and not _zipf(word, language)


def share_native(text: str, language: str) -> float:
    """How much of the text is words of this language. 1 if that cannot be told."""
    words = _WORD.findall(text) if frequencies(language) else []
    own = [(_zipf(word, language), _zipf(word, "en")) for word in words]
    native = sum(0 < zipf > english - _LOAN_ZIPF for zipf, english in own)
    return native / len(words) if words else 1.0


def _zipf(word: str, language: str) -> float:
    """Unless it is listed whole, as "don't" is, that of its rarest part, as in "l'ouest"."""
    known, parts = frequencies(language), _WORD.findall(word.casefold())
    return known.get("'".join(parts)) or min((known.get(part, 0.0) for part in parts), default=0.0)
