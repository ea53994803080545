"""How to read the evidence, where the engines' own guards and `recognition` must agree.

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
_TOO_SHORT_TO_DETECT_S = 2.0
_MIN_REPEATS, _MIN_LOOP_TOKENS = 4, 32  # shorter repeats are common in real speech
LIKELY_LANGUAGE = 0.5
SURE_LANGUAGE = 0.8
_LIKELIER_BY = 10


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
    wide = ((start, end) for start, end in gaps if max(0.0, end - start) >= min_speech_s)
    return tuple(gap for gap in wide if seconds_within(speech, *gap) >= min_speech_s)


def could_be_stock_phrase(token_count: int) -> bool:
    """Models answer silence with a short phrase, so short text needs other evidence."""
    return 0 < token_count <= _STOCK_PHRASE_TOKENS


def ends_in_repeats(said: Sequence[int]) -> bool:
    """A decoder cannot count. Once it has repeated itself this often it never stops, so we do."""
    for period in range(1, len(said) // _MIN_REPEATS + 1):
        if said[-1] != said[-1 - period]:
            continue
        span = max(_MIN_LOOP_TOKENS, period * _MIN_REPEATS)
        if span <= len(said) and said[period - span :] == said[-span:-period]:
            return True
    return False


def is_too_short_to_detect(speech_s: float) -> bool:
    """For a word or two, the language of the speech before it is a better guess than its own."""
    return speech_s < _TOO_SHORT_TO_DETECT_S


def likeliest(probabilities: Mapping[str, float]) -> str:
    return max(probabilities, key=probabilities.__getitem__)


def other_language(
    probabilities: Mapping[str, float], expected: str, speech_s: float
) -> str | None:
    """The language that a window is in, if it disagrees strongly with the expected one."""
    if expected not in probabilities:
        return None
    best = likeliest(probabilities)
    least = SURE_LANGUAGE if is_too_short_to_detect(speech_s) else LIKELY_LANGUAGE
    needed = max(least, _LIKELIER_BY * probabilities[expected])
    return best if probabilities[best] >= needed else None
