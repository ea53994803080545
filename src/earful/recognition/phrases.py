"""Chooses between Parakeet and Whisper for a word or a short phrase. All are pure functions.

Neither model tells the language of so little speech well, and each is right where the other is
wrong. Parakeet is right more often, so Whisper's text needs a reason to win.
"""

from collections.abc import Collection

from earful.engines.judgements import LIKELY_LANGUAGE, SURE_LANGUAGE
from earful.recognition.accounting import NONSENSE_LOGPROB, SURE_LOGPROB, mean_logprob
from earful.text.lexicon import share_native
from earful.text.words import bare
from earful.transcript import text_of
from earful.window import Window, WindowResult

_HEARD_S = 0.15  # of speech; less is a click
_LIKELY_WORD = 0.5
_MOSTLY = 0.6  # in a sure phrase, one name or rare word is no sign of another language
_STOCK_ANSWERS = ("yeah", "mm", "oh")  # what Parakeet writes for a word that it cannot make out


def stands(window: Window, own: WindowResult, language: str | None) -> bool:
    """Whether Parakeet's phrase needs no second opinion. `language` is given, or already known."""
    if not own.segments:
        return window.speech_s() < _HEARD_S
    text, is_sure = text_of(own.segments), mean_logprob(own.segments) >= SURE_LOGPROB
    if language is None:
        return is_sure
    words = [word for segment in own.segments for word in segment.words]
    is_likely = sum(word.probability for word in words) >= _LIKELY_WORD * len(words)
    is_clear = is_sure or (is_likely and bare(text) not in _STOCK_ANSWERS)
    return is_clear and share_native(text, language) >= (_MOSTLY if is_sure else 1)


def better(
    window: Window, own: WindowResult, other: WindowResult, known: Collection[str]
) -> WindowResult:
    """`own` is Parakeet's result, with its `known` languages, and `other` is Whisper's."""
    if not own.segments:
        return other if other.segments or other.dropped else own
    logprob, language = mean_logprob(own.segments), other.language or ""
    if not other.segments:
        return other if other.dropped and logprob < NONSENSE_LOGPROB else own
    if not window.options.language:
        least = SURE_LANGUAGE if logprob >= SURE_LOGPROB else LIKELY_LANGUAGE
        if language != window.language and other.language_probabilities.get(language, 0) < least:
            return own
        if language not in known:
            return other
    ours, theirs = (share_native(text_of(each.segments), language) for each in (own, other))
    if window.options.language and ours != theirs:
        return own if ours > theirs else other
    is_poor = logprob < (SURE_LOGPROB if window.options.language else NONSENSE_LOGPROB)
    return other if is_poor and theirs >= ours else own
