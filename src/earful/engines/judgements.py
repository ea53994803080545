"""Judgements about lost and invented text that hold for every engine.

Each is a pure function over plain evidence. Times count from a window's start.
"""

import itertools
from collections.abc import Iterable, Sequence

from earful.window import Span, seconds_within

# The most that models say to silence, as in "Thank you for watching."
_STOCK_PHRASE_TOKENS = 12
# Segments' edges are loose, so less speech than this between them is no sign of a lost word.
_UNCOVERED_SPEECH_S = 1.0
_MIN_PROGRESS_S = 0.5
_MIN_SPLIT_S = 4.0
_CONVINCING_SPEECH_S = 3.0
_CONVINCING_PROBABILITY = 0.7
_TOO_SHORT_TO_DETECT_S = 2.0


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
