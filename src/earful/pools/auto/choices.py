"""The choices between Parakeet and Whisper. Each is a pure function over plain evidence."""

import statistics
from collections.abc import Collection, Mapping
from typing import NamedTuple

from earful.engines import judgements
from earful.request.options import Options
from earful.transcript import Segment
from earful.window import Window, WindowResult

Probabilities = Mapping[str, float]  # by language

_LISTEN_S = 8.0
_LEAD_IN_S = 0.2
_ENOUGH_SPEECH_S = 3.0  # for the detector to tell a language reliably
_LIKELY = 0.5
# Mean log-probabilities of Parakeet's tokens. In its own languages it makes fewer errors than
# whisper-small down to the lower one, even in loud noise. In other languages it gives about -0.7.
_SURE_LOGPROB = -0.25
_NONSENSE_LOGPROB = -0.5


class Heard(NamedTuple):
    """One of Parakeet's languages, which the audio seems to be in."""

    language: str
    is_sure: bool


def needs_whisper(options: Options, known: Collection[str]) -> bool:
    """Whether the request asks for something that Parakeet, with its `known` languages, lacks."""
    named = (options.language,) if options.language else options.languages
    return bool(
        options.translate
        or options.detect_language
        or options.beam_size > 1
        or options.temperature
        or options.max_context
        or (named and not any(code in known for code in named))
    )


def opening_of(window: Window) -> Window:
    """The first speech, by which the language is told."""
    start_s = max(0.0, window.speech[0][0] - _LEAD_IN_S) if window.speech else 0.0
    return window.part(start_s, start_s + _LISTEN_S)


def ending_of(window: Window, opening: Window) -> Window | None:
    """The last speech, if enough of it follows the opening to show a change of language."""
    opening_end_s = opening.offset_s - window.offset_s + opening.duration_s
    ending = window.part(max(opening_end_s, window.speech_end_s - _LISTEN_S), window.speech_end_s)
    return ending if has_enough_speech(ending) else None


def has_enough_speech(window: Window) -> bool:
    return window.speech_s() >= _ENOUGH_SPEECH_S


def likeliest(probabilities: Probabilities) -> str:
    return max(probabilities, key=probabilities.__getitem__)


def is_likely(probabilities: Probabilities) -> bool:
    return max(probabilities.values(), default=0.0) >= _LIKELY


def heard_in(window: Window, probabilities: Probabilities, known: Collection[str]) -> Heard | None:
    """None if the audio is more likely in a language that Parakeet lacks."""
    earlier, speech_s = window.language, window.speech_s()
    if earlier and not judgements.other_language(probabilities, earlier, speech_s):
        if earlier not in known:  # or Norwegian would turn into Swedish now and then
            return None
        if judgements.is_too_short_to_detect(speech_s):
            return Heard(earlier, is_sure=True)
    own = {code: p for code, p in probabilities.items() if code in known}
    if not own or (likeliest(probabilities) not in own and sum(own.values()) < _LIKELY):
        return None
    return Heard(likeliest(own), is_likely(own))


def is_unsure(window: Window, result: WindowResult, heard: Heard) -> bool:
    """Where the detector is in doubt, only a text that Parakeet is sure of settles the doubt."""
    if not result.segments:
        return judgements.sounded_like_speech(window.speech_s(), window.speech_probability)
    logprobs = [token.logprob for segment in result.segments for token in segment.tokens]
    least = _NONSENSE_LOGPROB if heard.is_sure else _SURE_LOGPROB
    return statistics.fmean(logprobs or [0.0]) < least


def is_suspect(sentence: Segment, heard: Heard) -> bool:
    """Either Parakeet has gone wrong here, or the speaker has changed language."""
    is_long = not judgements.could_be_stock_phrase(len(sentence.tokens))
    is_nonsense = is_long and sentence.avg_logprob < _NONSENSE_LOGPROB
    return is_nonsense or not _agree(sentence.language or heard.language, heard.language)


def bears_out(probabilities: Probabilities, sentence: Segment, known: Collection[str]) -> bool:
    """Whether the sentence's own audio is in the language of its text."""
    language = likeliest(probabilities)
    return language in known and is_likely(probabilities) and _agree(sentence.language, language)


def _agree(written: str | None, spoken: str) -> bool:
    """Parakeet drifts only into English, or out of it. The detector mixes up the others more."""
    return (written == "en") == (spoken == "en")
