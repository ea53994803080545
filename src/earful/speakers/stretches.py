"""Finds the stretches in which one voice speaks, and embeds each.

The segmentation model looks at overlapping views of 10 s. It numbers the voices anew in each view,
so only the embeddings can tell which stretches of different views have the same speaker. Each view
gives the stretches of its middle part, where it has context on both sides. Speech is thus embedded
about once, and embedding is most of the cost.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earful.speakers import features
from earful.speakers.networks import (
    FIRST_CENTRE_SAMPLE,
    FRAME_S,
    FRAME_SAMPLES,
    VIEW_FRAMES,
    VIEW_SAMPLES,
    VOICES_IN_CLASS,
    Embedder,
    Segmenter,
)
from earful.window import SAMPLE_RATE, Floats

Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

_HOP_FRAMES = 296
_PAUSE_FRAMES = round(0.25 / FRAME_S)  # ends a stretch: the model often misses a change at a pause
_LEAST_FRAMES = round(0.1 / FRAME_S)
# An embedding is made from this much speech, if the view has it.
_WANTED_FRAMES = round(2.0 / FRAME_S)
_SELF_SUFFICIENT_FRAMES = round(1.0 / FRAME_S)
_LEAST_EMBEDDED_FRAMES = round(0.25 / FRAME_S)
_VIEW_WEIGHTS = np.hamming(VIEW_FRAMES)[:, None]
# For each class, whether it has at least one voice, and whether it has two.
_HAS_VOICES = np.stack([VOICES_IN_CLASS.sum(axis=1) > count for count in (0, 1)], axis=1)


@dataclass(frozen=True, slots=True, eq=False)
class Stretch:
    start: float
    end: float
    embedding: Floats
    alone_s: float  # how much of the embedded speech had no other voice over it
    view: int
    voice: int  # the number that the segmentation model gave it within that view

    @property
    def weight_s(self) -> float:
        """How much it tells about its speaker. Never 0."""
        return max(FRAME_S, min(self.end - self.start, self.alone_s))


class _View(NamedTuple):
    first_frame: int
    samples: Floats
    classes: Floats


class StretchFinder:
    """Takes mono audio in blocks, and holds about 20 s of it.

    Its methods yield after each run of a model, so that the caller can pause there.
    """

    def __init__(self, segmenter: Segmenter, embedder: Embedder, offset_s: float = 0.0) -> None:
        self.stretches: list[Stretch] = []
        self._offset_s = offset_s
        self._segmenter, self._embedder = segmenter, embedder
        self._held = np.zeros(0, np.float32)
        self._held_from_frame = 0
        self._next_frame = 0  # at which the next view starts
        self._before: _View | None = None
        self._current: _View | None = None

    @property
    def _total_samples(self) -> int:
        return self._held_from_frame * FRAME_SAMPLES + len(self._held)

    def push(self, samples: Floats) -> Iterator[None]:
        self._held = np.concatenate([self._held, samples])
        while self._total_samples >= self._next_frame * FRAME_SAMPLES + VIEW_SAMPLES:
            yield from self._advance(self._view_at(self._next_frame))
            self._next_frame += _HOP_FRAMES

    def finish(self) -> Iterator[None]:
        """The last view ends with the audio."""
        last_frame = max(0, math.ceil((self._total_samples - VIEW_SAMPLES) / FRAME_SAMPLES))
        if self._current is None or last_frame > self._current.first_frame:
            yield from self._advance(self._view_at(last_frame))
        yield from self._advance(None)

    def _view_at(self, first_frame: int) -> _View:
        self._held = self._held[(first_frame - self._held_from_frame) * FRAME_SAMPLES :]
        self._held_from_frame = first_frame
        samples = np.pad(self._held[:VIEW_SAMPLES], (0, max(0, VIEW_SAMPLES - len(self._held))))
        samples /= max(
            np.abs(samples).max(), 1e-6
        )  # or quiet audio would sink below the features' floor
        return _View(first_frame, samples, self._segmenter.classes(samples))

    def _advance(self, after: _View | None) -> Iterator[None]:
        yield
        before, view = self._before, self._current
        self._before, self._current = view, after
        if view is None:
            return
        speaks = _who_speaks(view, [each for each in (before, view, after) if each])
        heard_frames = (self._total_samples - FIRST_CENTRE_SAMPLE) // FRAME_SAMPLES
        speaks[max(0, heard_frames - view.first_frame) :] = False
        low = _halfway(before, view) - view.first_frame if before else 0
        high = _halfway(view, after) - view.first_frame if after else VIEW_FRAMES
        is_alone = speaks & (speaks.sum(axis=1, keepdims=True) == 1)
        bank = features.filter_bank(view.samples) if speaks[low:high].any() else None
        for voice in range(speaks.shape[1]):
            for run in _runs(speaks[:, voice]):
                own = range(max(run.start, low), min(run.stop, high))
                if bank is None or not own:
                    continue
                frames = _frames_to_embed(is_alone[:, voice], run, own)
                stretch = Stretch(
                    self._offset_s + _seconds(view.first_frame + own.start),
                    self._offset_s + _seconds(view.first_frame + own.stop),
                    self._embedder.embedding(bank[_steps_in(frames, len(bank))]),
                    float(is_alone[frames, voice].sum() * FRAME_S),
                    view.first_frame,
                    voice,
                )
                self.stretches.append(stretch)
                yield


def _halfway(earlier: _View, later: _View) -> int:
    return (earlier.first_frame + later.first_frame + VIEW_FRAMES) // 2


def _seconds(frame: int) -> float:
    return (FIRST_CENTRE_SAMPLE + (frame - 0.5) * FRAME_SAMPLES) / SAMPLE_RATE


def _who_speaks(view: _View, voters: list[_View]) -> Flags:
    """Shape (frames, voices). All the views that cover a frame vote on how many voices it has."""
    votes, weights = np.zeros((VIEW_FRAMES, 2)), np.zeros((VIEW_FRAMES, 1))
    for voter in voters:
        shift = voter.first_frame - view.first_frame
        here = slice(max(0, shift), max(0, VIEW_FRAMES + min(0, shift)))
        there = slice(max(0, -shift), max(0, VIEW_FRAMES - max(0, shift)))
        votes[here] += (_VIEW_WEIGHTS * (voter.classes @ _HAS_VOICES))[there]
        weights[here] += _VIEW_WEIGHTS[there]
    counts = (votes / weights > 0.5).sum(axis=1)
    ranks = (-view.classes @ VOICES_IN_CLASS).argsort(axis=1).argsort(axis=1)
    return np.asarray(ranks < counts[:, None])


def _runs(speaks: Flags) -> list[range]:
    frames = np.flatnonzero(speaks)
    groups = np.split(frames, np.flatnonzero(np.diff(frames) > _PAUSE_FRAMES) + 1)
    return [range(group[0], group[-1] + 1) for group in groups if len(group) >= _LEAST_FRAMES]


def _frames_to_embed(is_alone: Flags, run: range, own: range) -> Indices:
    """The frames of `own` in which the voice is alone, topped up with the nearest such frames.

    Those come from the rest of the run. A run as short as "yes" says too little about a voice, so
    it also borrows from what the same voice says elsewhere in the view.
    """
    frames = np.flatnonzero(is_alone)
    in_run = frames[(frames >= run.start) & (frames < run.stop)]
    if len(in_run) >= _SELF_SUFFICIENT_FRAMES:
        frames = in_run
    if len(frames) < _LEAST_EMBEDDED_FRAMES:  # it is hardly ever alone
        frames = np.arange(
            min(run.start, VIEW_FRAMES - _LEAST_EMBEDDED_FRAMES),
            min(VIEW_FRAMES, max(run.stop, run.start + _LEAST_EMBEDDED_FRAMES)),
        )
    distances = np.maximum(0, np.maximum(own.start - frames, frames - own.stop + 1))
    count = max(_WANTED_FRAMES, int((distances == 0).sum()))
    return np.sort(frames[distances.argsort(kind="stable")[:count]])


def _steps_in(frames: Indices, steps: int) -> Flags:
    """Which steps of the filter bank have their centres in these frames."""
    centres = np.arange(steps) * features.STEP_SAMPLES + features.LENGTH_SAMPLES / 2
    return np.isin(np.rint((centres - FIRST_CENTRE_SAMPLE) / FRAME_SAMPLES), frames)
