"""Reads from the decoder's attention where in the audio each token was heard, if anywhere."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earful.engines.whisper.features import SECONDS_PER_POSITION
from earful.window import Floats

_WORD_POSITIONS = 12  # on each side of a peak, which makes half a second in all
_LEAST_STEP_S = 0.05


class Look(NamedTuple):
    """Where the decoder looked while it chose one token."""

    time_s: float
    focus: float  # the share of its attention that lay within a word's length of that time


def softmax(scores: Floats) -> Floats:
    weights: Floats = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def looks_of(scores: Floats) -> list[Look]:
    """`scores` has the shape (heads, tokens, audio positions)."""
    weights = softmax(scores).mean(axis=0)
    return [
        Look(
            peak * SECONDS_PER_POSITION,
            float(row[max(0, peak - _WORD_POSITIONS) : peak + _WORD_POSITIONS + 1].sum()),
        )
        for row, peak in zip(weights, weights.argmax(axis=1).tolist(), strict=True)
    ]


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
