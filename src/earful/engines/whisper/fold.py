"""Lets one encoder position stand for a whole run of padding.

Whisper needs its 30 s of padding: cutting it off breaks the model. But neighbouring padding
positions are nearly alike, so one of them can stand for a run if every attention score that has it
as key is raised by log(run length).
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from earful.engines.whisper.features import SAMPLES_PER_POSITION
from earful.models.checkpoint import AUDIO_POSITIONS
from earful.window import Floats

_EXACT_AFTER_AUDIO = 25
_EXACT_AT_END = 4
_GROWING_RUNS = (2,) * 8 + (4,) * 8 + (8,) * 8
_LONGEST_RUN = 16
# This far past the audio, the convolutions give one pure padding vector and then the edge's.
_CONVOLVED_AFTER_AUDIO = 4


@dataclass(frozen=True)
class Fold:
    audio_positions: int
    convolved_positions: int  # how many the convolutions must compute
    positions: NDArray[np.int64]  # each kept position's place among the 1,500
    sources: NDArray[np.int64]  # and among the convolutions' outputs
    log_weights: Floats


def plan_fold(sample_count: int, enabled: bool) -> Fold:
    audio = max(1, math.ceil(sample_count / SAMPLES_PER_POSITION))
    exact = audio + _EXACT_AFTER_AUDIO
    left = AUDIO_POSITIONS - _EXACT_AT_END - exact
    runs = [1] * AUDIO_POSITIONS
    if enabled and left > 0:
        folded: list[int] = []
        growing = iter(_GROWING_RUNS)
        while left:
            folded.append(min(left, next(growing, _LONGEST_RUN)))
            left -= folded[-1]
        runs = [1] * exact + folded + [1] * _EXACT_AT_END
    lengths = np.array(runs, np.int64)
    positions = np.cumsum(lengths) - lengths + lengths // 2
    convolved = min(AUDIO_POSITIONS, audio + _CONVOLVED_AFTER_AUDIO)
    sources = np.minimum(positions, convolved - 2)
    sources[-1] = convolved - 1
    return Fold(audio, convolved, positions, sources, np.log(lengths).astype(np.float32))
