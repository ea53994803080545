"""Tells when a prompt or keywords have cost words, or changed the language.

Whisper takes its hints for the text just before the audio. So it leaves out opening words that the
hints already hold, and it carries on in the hints' language.
"""

import difflib
from dataclasses import dataclass

from earful.engines.whisper.search.guards import bare_words

_LATE_START_S = 0.35  # of speech before the first word
_LESS_PASSED_OVER_S = 0.2
_POOR_LOGPROB = -0.6
_TRANSLATED_LOGPROB = -0.35  # Whisper is less sure of a translation than of a transcript
_SIMILAR_TEXT = 0.6
_ENGLISH_SHARE = 0.12
# Frequent in English, and rare as words of other languages.
_ENGLISH_WORDS = frozenset({
    "the", "and", "you", "your", "that", "this", "these", "with", "they", "their", "there", "are",
    "were", "have", "it", "it's", "its", "from", "which", "what", "how", "not", "would", "should",
    "can", "been", "about", "she", "his", "i'm", "don't", "thank", "of", "is", "to", "for",
})  # fmt: skip


@dataclass(frozen=True)
class Hinting:
    text: str
    first_piece: str  # the token that the window's text begins with when there are no hints
    wants_english: bool


@dataclass(frozen=True)
class Wording:
    """A window's whole text, for comparing a decode with hints to one without."""

    text: str
    avg_logprob: float
    passed_over_s: float  # the speech before its first word, and any that no token attended to


def is_suspected(hinted: Wording, hinting: Hinting) -> bool:
    """Whether to decode again without the hints."""
    if hinted.passed_over_s >= _LATE_START_S or hinted.avg_logprob < _POOR_LOGPROB:
        return True
    piece = hinting.first_piece.strip().lower()
    opens_otherwise = not "".join(bare_words(hinted.text)).startswith(piece)
    if opens_otherwise and f" {piece}" in hinting.text.lower():
        return True
    is_doubtful = opens_otherwise or hinted.avg_logprob < _TRANSLATED_LOGPROB
    looks_english = _english_share(bare_words(hinted.text)) >= _ENGLISH_SHARE
    return not hinting.wants_english and (is_doubtful or looks_english)


def is_confirmed(hinted: Wording, plain: Wording, hinting: Hinting) -> bool:
    """Whether the text without hints is to be used. A mere change of spelling is not enough."""
    words, plain_words = bare_words(hinted.text), bare_words(plain.text)
    if not words or not plain_words:
        return bool(plain_words)
    hints = set(bare_words(hinting.text))
    hears_more = plain.passed_over_s <= hinted.passed_over_s - _LESS_PASSED_OVER_S
    if len(plain_words) > len(words) and (hears_more or _opens_with(hints, plain_words, words)):
        return True
    more_english = _english_share(words) - _english_share(plain_words)
    if not hinting.wants_english and more_english >= _ENGLISH_SHARE:
        return True
    # A hinted name can differ wholly from the common words that it sounds like, and be right.
    uses_hints = 2 * sum(word in hints for word in words) >= len(words)
    letters = difflib.SequenceMatcher(None, " ".join(words), " ".join(plain_words), autojunk=False)
    is_other_text = not uses_hints and letters.ratio() < _SIMILAR_TEXT
    return is_other_text and plain.avg_logprob > hinted.avg_logprob


def _opens_with(hints: set[str], plain_words: list[str], words: list[str]) -> bool:
    """Whether `plain_words` begins with words of the hints, which `words` leaves out."""
    match = difflib.SequenceMatcher(None, words, plain_words, False).get_matching_blocks()[0]
    lacking = plain_words[: max(0, match.b - match.a)]
    return bool(lacking) and 2 * sum(word in hints for word in lacking) > len(lacking)


def _english_share(words: list[str]) -> float:
    return sum(word in _ENGLISH_WORDS for word in words) / max(1, len(words))
