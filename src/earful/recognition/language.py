"""Judgements about the language of one window. All are pure functions."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from earful.engines import judgements
from earful.text.fillers import language_clues
from earful.text.identifying import identify_sentences
from earful.window import Span, Window, WindowResult

_MAX_PARTS = 5
_SHORTEST_PART_S = 1.2  # of speech
_CONFIDENT_LOGPROB = -0.3  # a mean that Whisper's text in another language would hardly beat
_EARLIER_PROBABILITY = 0.45  # of the earlier windows' language, against a window's own
# For a second language in a window: its least probability, and its lead over the third.
_SECOND_LANGUAGE = (0.015, 12)
_SUSPECTED_SECOND_LANGUAGE = (0.003, 2)
_PHRASE_TOKENS = 12
_DOUBTFUL_LOGPROB = -0.7
_TAKEN_FOR_AN_ACCENT = ("cy", "la")  # Whisper hears some Welsh or Latin in much accented English


def read_from_text(window: Window, result: WindowResult, known: Sequence[str]) -> WindowResult:
    """For a model that names no language, and may stray from a given one."""
    if not result.segments:
        return replace(result, language=window.language)
    given = window.options.language
    among = [code for code in window.options.languages if code in known] or known
    clues = [f" {language_clues(each.text).strip()}" for each in result.segments]
    heard, probability, codes = identify_sentences(clues, among, window.language)
    segments = tuple(
        replace(each, language=code) for each, code in zip(result.segments, codes, strict=True)
    )
    chances = {given or heard: probability if given in (None, heard) else 0.0}
    return replace(
        result, segments=segments, language=given or heard, language_probabilities=chances
    )


def rival_of(window: Window, result: WindowResult) -> tuple[str, float] | None:
    """A second language that is worth a try, and the mean log-probability that it must beat.

    The less likely that language is, the better its text must be.
    """
    chances, first = result.language_probabilities, result.language
    if len(chances) < 2 or first is None or first == window.language or not result.segments:
        return None
    rival = window.language or max(chances.keys() - {first}, key=chances.__getitem__)
    odds = chances[first] / max(_EARLIER_PROBABILITY if window.language else chances[rival], 1e-9)
    to_beat = result.segments[0].avg_logprob + math.log(odds)
    return None if to_beat > _CONFIDENT_LOGPROB else (rival, to_beat)


def between_pauses(window: Window) -> list[Span]:
    """The window cut at its longest pauses, into parts that are long enough to detect."""
    edges_s = [0.0, window.duration_s]
    for pause in window.pauses:
        tried = sorted([*edges_s, sum(pause) / 2])
        shortest_s = min(window.speech_s(*part) for part in itertools.pairwise(tried))
        if len(edges_s) <= _MAX_PARTS and shortest_s >= _SHORTEST_PART_S:
            edges_s = tried
    return list(itertools.pairwise(edges_s))


def contradicts(probabilities: Mapping[str, float], given: str, speech_s: float) -> str | None:
    """The language to warn of, when the user gave another. This takes stronger evidence."""
    heard = judgements.other_language(probabilities, given, speech_s)
    is_sure = heard and probabilities[heard] >= judgements.SURE_LANGUAGE
    return heard if is_sure and not judgements.is_too_short_to_detect(speech_s) else None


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
