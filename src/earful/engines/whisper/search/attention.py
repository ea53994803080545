"""Reads from the decoder's attention where in the audio each token was heard, if anywhere."""

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earful.engines.networks.whisper.features import SECONDS_PER_POSITION
from earful.window import Floats

_WORD_POSITIONS = 12  # on each side of a peak, which makes half a second in all
_LEAST_STEP_S = 0.05
_SECOND_SHARE = 0.12
_SLOW_TOKENS_PER_S = 1.5  # ordinary speech has twice as many


class Look(NamedTuple):
    """Where the decoder looked while it chose one token."""

    time_s: float
    focus: float  # the share of its attention that lay within a word's length of that time
    second_s: float | None = None  # another place that had much of its attention


def softmax(scores: Floats) -> Floats:
    weights: Floats = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def looks_of(scores: Floats) -> list[Look]:
    """`scores` has the shape (heads, tokens, audio positions)."""
    looks = []
    for weights in softmax(scores).mean(axis=0):
        time_s, focus = _take_peak(weights)
        second_s, second_share = _take_peak(weights)
        looks.append(Look(time_s, focus, second_s if second_share >= _SECOND_SHARE else None))
    return looks


def _take_peak(weights: Floats) -> tuple[float, float]:
    """The time of the highest weight and the sum around it, which is then set to zero."""
    peak = int(weights.argmax())
    around = weights[max(0, peak - _WORD_POSITIONS) : peak + _WORD_POSITIONS + 1]
    share = float(around.sum())
    around[:] = 0
    return peak * SECONDS_PER_POSITION, share


def attended_s(looks: Sequence[Look], start_s: float, end_s: float) -> list[float]:
    """Where the words of one segment may have been heard.

    A word that is out of line may belong at its second place. If there are enough such words to
    fill the time between their neighbours, as after a long prompt, they are spread over that time.
    """
    times_s = [look.time_s for look in looks]
    in_line = [(at, times_s[at]) for at in advancing(times_s)]
    edges = [(-1, start_s), *in_line, (len(looks), end_s)]
    for (before, from_s), (after, to_s) in itertools.pairwise(edges):
        strays = looks[before + 1 : after]
        times_s += [look.second_s for look in strays if look.second_s is not None]
        if 0 < _SLOW_TOKENS_PER_S * (to_s - from_s) <= len(strays):
            times_s += np.linspace(from_s, to_s, len(strays) + 2)[1:-1].tolist()
    return times_s


def advancing(times_s: Sequence[float]) -> list[int]:
    """The indexes of the longest series of times in which each is later than the one before.

    Attention sometimes rests on a pause far from the word being said. Such a stray time is left
    out of the series, and so are the times of tokens that stay in one place.
    """
    ends_s: list[float] = []  # for each length of series, the earliest time at which one ends
    series: list[list[int]] = []
    for index, time_s in enumerate(times_s):
        length = bisect.bisect_right(ends_s, time_s - _LEAST_STEP_S)
        if length == len(ends_s) or time_s < ends_s[length] - _LEAST_STEP_S:
            ends_s[length : length + 1] = [time_s]
            series[length : length + 1] = [[*(series[length - 1] if length else ()), index]]
    return series[-1] if series else []
