"""Lets one encoder position stand for a whole run of padding.

Whisper needs its 30 s of padding: cutting it off breaks the model. But neighbouring padding
positions are nearly alike, so one of them can stand for a run if every attention score that has it
as key is raised by log(run length). Anchors are the exception: padding that a model depends on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from earful.engines.networks.whisper.features import SAMPLES_PER_POSITION
from earful.models.whisper.checkpoint import AUDIO_POSITIONS
from earful.window import Floats

_EXACT_AFTER_AUDIO = 25
_EXACT_AT_END = 4
_GROWING_RUNS = (2,) * 8 + (4,) * 8 + (8,) * 8
_LONGEST_RUN = 16
# The convolutions give the same vector for all padding but the last position. Running them this far
# past the audio yields both vectors.
_CONVOLVED_AFTER_AUDIO = 4
_SINK_SIZE = 3  # a sink's state is this many times as large as the median state
_FEW_SINKS = 32
_ANCHORED_AT_END = 50  # keeping these as well as the sinks halves turbo's divergence


@dataclass(frozen=True)
class Fold:
    audio_positions: int
    convolved_positions: int  # how many the convolutions must compute
    positions: NDArray[np.int64]  # each kept position's place among the 1,500
    sources: NDArray[np.int64]  # and among the convolutions' outputs
    log_weights: Floats


def anchors_among(late_states: Floats) -> tuple[int, ...]:
    """`late_states` are the encoder's states for 30 s of silence, before its last layer.

    A sink is a position whose state grows huge, and which heads attend to when they have nothing
    else to look at. Small models have so many sinks that any fold keeps enough of them. Turbo has
    about ten, and loses words without them, so they and the last second of padding are anchors.
    """
    sizes = np.linalg.norm(late_states, axis=1)
    sinks = np.flatnonzero(sizes > _SINK_SIZE * np.median(sizes)).tolist()
    if not 0 < len(sinks) <= _FEW_SINKS:
        return ()
    # With audio, a sink may move to the position beside it.
    nearby = {sink + step for sink in sinks for step in (-1, 0, 1)}
    last = AUDIO_POSITIONS - _ANCHORED_AT_END
    return tuple(at for at in range(AUDIO_POSITIONS) if at in nearby or at >= last)


def plan_fold(sample_count: int, enabled: bool, anchors: Sequence[int] = ()) -> Fold:
    audio = max(1, math.ceil(sample_count / SAMPLES_PER_POSITION))
    start, folded_stop = audio + _EXACT_AFTER_AUDIO, AUDIO_POSITIONS - _EXACT_AT_END
    is_edge, growing = np.ones(AUDIO_POSITIONS + 1, np.bool_), iter(_GROWING_RUNS)
    while enabled and start < folded_stop:
        stop = min(folded_stop, start + next(growing, _LONGEST_RUN))
        is_edge[start + 1 : stop], start = False, stop
    is_edge[[*anchors, *(at + 1 for at in anchors)]] = True
    edges = np.flatnonzero(is_edge)
    lengths = np.diff(edges)
    positions = edges[:-1] + lengths // 2
    convolved = min(AUDIO_POSITIONS, audio + _CONVOLVED_AFTER_AUDIO)
    sources = np.minimum(positions, convolved - 2)
    sources[-1] = convolved - 1
    return Fold(audio, convolved, positions, sources, np.log(lengths).astype(np.float32))
