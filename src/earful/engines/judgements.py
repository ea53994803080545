"""Judgements about lost and invented text that hold for every engine.

Each is a pure function over plain evidence. Times count from a window's start.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from earful.window import Span, seconds_within

# The reasons that `Skipped` gives.
UNCLEAR = "too unclear to transcribe"
LOOPED = "the model only repeated itself"
NO_TEXT = "the model gave no text"

# The detector's mean is above this for ordinary speech. Music passes it only with less, and for
# no more than about a second in a window.
_CLEAR_PROBABILITY = 0.8
_LONGER_THAN_MUSIC_S = 1.2
_ONE_WORD_S = 0.2
_SILENT_PEAK = 0.01  # 40 dB below full scale
# The most that models say to silence, as in "Thank you for watching."
_STOCK_PHRASE_TOKENS = 12
# Segments' edges are loose, so less speech than this between them is no sign of a lost word.
_UNCOVERED_SPEECH_S = 1.0
_MIN_PROGRESS_S = 0.5
_MIN_SPLIT_S = 4.0
_CONVINCING_SPEECH_S = 3.0
_CONVINCING_PROBABILITY = 0.7
_TOO_SHORT_TO_DETECT_S = 2.0
_LIKELY_LANGUAGE = 0.5
_SURE_LANGUAGE = 0.8
_LIKELIER_BY = 10
# For a second language in a window: its least probability, and its lead over the third.
_SECOND_LANGUAGE = (0.015, 12)
_SUSPECTED_SECOND_LANGUAGE = (0.003, 2)
_PHRASE_TOKENS = 12
_DOUBTFUL_LOGPROB = -0.7
_TAKEN_FOR_AN_ACCENT = ("cy", "la")  # Whisper hears some Welsh or Latin in much accented English


def is_clear(speech_probability: float) -> bool:
    return speech_probability >= _CLEAR_PROBABILITY


def sounded_like_speech(speech_s: float, speech_probability: float) -> bool:
    """Whether the user must be told if this audio gives no text. Music's blips do not count."""
    return speech_s >= (_ONE_WORD_S if is_clear(speech_probability) else _LONGER_THAN_MUSIC_S)


def is_always_listed(uses_detector: bool, peak: float) -> bool:
    """Without the detector nothing may be skipped unseen, except for plain silence."""
    return not uses_detector and peak >= _SILENT_PEAK


def uncovered(
    speech: Sequence[Span],
    covered: Iterable[Span],
    duration_s: float,
    min_speech_s: float = _UNCOVERED_SPEECH_S,
) -> tuple[Span, ...]:
    """Which speech gave no text: the gaps between `covered` spans that hold enough of it."""
    edges = [(0.0, 0.0), *sorted(covered), (duration_s, duration_s)]
    gaps = ((before[1], after[0]) for before, after in itertools.pairwise(edges))
    return tuple(gap for gap in gaps if seconds_within(speech, *gap) >= min_speech_s)


def could_be_stock_phrase(token_count: int) -> bool:
    """Models answer silence with a short phrase, so short text needs other evidence."""
    return 0 < token_count <= _STOCK_PHRASE_TOKENS


def is_invented(token_count: int, speech_s: float) -> bool:
    """For a model that reports no confidence: the speech detector must vouch for a short phrase."""
    return could_be_stock_phrase(token_count) and not speech_s


def is_worth_another_try(part_s: float, window_s: float) -> bool:
    """Each further try must have less audio to decode than the last, so that the tries end."""
    return part_s <= window_s - _MIN_PROGRESS_S


def can_be_halved(window_s: float) -> bool:
    """The halves of a very short window would be too short to understand."""
    return window_s >= _MIN_SPLIT_S


def fixes_language(speech_s: float, probability: float) -> bool:
    """A window that is both short and unsure, such as a first "OK", says little about the rest."""
    return speech_s >= _CONVINCING_SPEECH_S or probability >= _CONVINCING_PROBABILITY


def is_too_short_to_detect(speech_s: float) -> bool:
    """For a word or two, the language of the speech before it is a better guess than its own."""
    return speech_s < _TOO_SHORT_TO_DETECT_S


def other_language(
    probabilities: Mapping[str, float], expected: str, speech_s: float
) -> str | None:
    """The language that a window is in, if it disagrees strongly with the expected one."""
    if expected not in probabilities:
        return None
    likeliest = max(probabilities, key=probabilities.__getitem__)
    least = _SURE_LANGUAGE if is_too_short_to_detect(speech_s) else _LIKELY_LANGUAGE
    needed = max(least, _LIKELIER_BY * probabilities[expected])
    return likeliest if probabilities[likeliest] >= needed else None


def contradicts(probabilities: Mapping[str, float], given: str, speech_s: float) -> str | None:
    """The language to warn of, when the user gave another. This takes stronger evidence."""
    heard = other_language(probabilities, given, speech_s)
    is_sure = heard and probabilities[heard] >= _SURE_LANGUAGE
    return heard if is_sure and not is_too_short_to_detect(speech_s) else None


def has_doubtful_phrase(logprobs: Sequence[float]) -> bool:
    """A model is unsure of word after word when it writes speech down in the wrong language."""
    starts = range(len(logprobs) - _PHRASE_TOKENS + 1)
    means = (sum(logprobs[at : at + _PHRASE_TOKENS]) / _PHRASE_TOKENS for at in starts)
    return any(mean < _DOUBTFUL_LOGPROB for mean in means)


def may_mix_languages(
    probabilities: Mapping[str, float], is_expected: bool, is_doubtful: bool = False
) -> bool:
    """Two languages in a window share its probability, while an accent spreads it over many.

    Finding out costs another encoder pass. So it takes a clear sign, unless the user expects a mix
    or the window's text has a doubtful phrase.
    """
    ranked = sorted(probabilities, key=probabilities.__getitem__, reverse=True)
    if len(ranked) < 2 or (not is_expected and ranked[1] in _TAKEN_FOR_AN_ACCENT):
        return False
    if is_expected and is_doubtful:
        return True
    third = probabilities[ranked[2]] if len(ranked) > 2 else 0.0
    least, lead = _SUSPECTED_SECOND_LANGUAGE if is_expected or is_doubtful else _SECOND_LANGUAGE
    return probabilities[ranked[1]] >= max(least, lead * third)
