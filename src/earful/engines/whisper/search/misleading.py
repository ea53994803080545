"""Tells when a prompt or keywords have cost words, or changed the language.

Whisper takes its hints for the text just before the audio. So it leaves out opening words that the
hints already hold, and it carries on in the hints' language.
"""

import difflib
import re
from dataclasses import dataclass

from earful.text.identifying import identify
from earful.text.sentences import END_MARKS
from earful.text.words import bare, bare_words

_LATE_START_S = 0.35  # of speech before the first word
_LESS_PASSED_OVER_S = 0.2
_POOR_LOGPROB = -0.6
_TRANSLATED_LOGPROB = -0.35  # Whisper is less sure of a translation than of a transcript
_SIMILAR_TEXT = 0.6
_SENTENCE = re.compile(f"[^{END_MARKS}]+")


@dataclass(frozen=True)
class Hinting:
    text: str
    first_piece: str  # the token that the window's text begins with when there are no hints
    language: str  # that the text should be in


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
    piece = bare(hinting.first_piece)
    opens_otherwise = not "".join(bare_words(hinted.text)).startswith(piece)
    if opens_otherwise and f" {piece}" in hinting.text.lower():
        return True
    is_doubtful = opens_otherwise or hinted.avg_logprob < _TRANSLATED_LOGPROB
    return hinting.language != "en" and (is_doubtful or _strays_into_english(hinted, hinting))


def is_confirmed(hinted: Wording, plain: Wording, hinting: Hinting) -> bool:
    """Whether the text without hints is to be used. A mere change of spelling is not enough."""
    words, plain_words = bare_words(hinted.text), bare_words(plain.text)
    if not words or not plain_words:
        return bool(plain_words)
    hints = set(bare_words(hinting.text))
    hears_more = plain.passed_over_s <= hinted.passed_over_s - _LESS_PASSED_OVER_S
    if len(plain_words) > len(words) and (hears_more or _opens_with(hints, plain_words, words)):
        return True
    if _strays_into_english(hinted, hinting) and not _strays_into_english(plain, hinting):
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


def _strays_into_english(wording: Wording, hinting: Hinting) -> bool:
    among = {hinting.language, "en"}
    sentences = (s for s in _SENTENCE.findall(wording.text) if len(among) > 1)
    return any(identify(each, among, hinting.language)[0] == "en" for each in sentences)
