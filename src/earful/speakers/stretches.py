"""Finds the stretches in which one voice speaks, and embeds each.

The segmentation model looks at overlapping views of 10 s. It numbers the voices anew in each view,
so only the embeddings can tell which stretches of different views have the same speaker. Each view
gives the stretches of its middle part, where it has context on both sides. Speech is thus embedded
about once, and embedding is most of the cost.

In a quick exchange the model often misses a change of speaker. So what it takes for one voice is
cut further, at its quietest moments, and each part gets an embedding of its own.
"""

import math
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earful.host.products import dots
from earful.host.steps import AT_ONCE, Steps, Workers, awaited
from earful.speakers.embeddings import Embeddings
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

_HOP_FRAMES = 296
_VIEWS_AT_ONCE = 2  # they share each read of the weights. More would gain little.
_HANDOVER_FRAMES = round(0.75 / FRAME_S)  # how far from halfway the next view may take over
_PAUSE_FRAMES = round(0.25 / FRAME_S)  # ends a run of one voice
_LEAST_RUN_FRAMES = round(0.1 / FRAME_S)
_LONGEST_FRAMES = round(2.0 / FRAME_S)  # of a stretch
_SHORTEST_PART_FRAMES = round(0.3 / FRAME_S)
_LOUDNESS_FRAMES = 7  # longer than the silence in a "p" or "t"
_PAUSE_DB = 30  # a dip this deep is cut, however short the stretch
_LEAST_EMBEDDED_FRAMES = round(0.25 / FRAME_S)
_VIEW_WEIGHTS = np.hamming(VIEW_FRAMES)[:, None]
# For each class, whether it has at least one voice, and whether it has two.
_HAS_VOICES = np.stack([VOICES_IN_CLASS.sum(axis=1) > count for count in (0, 1)])
_LEAST_PROBABILITIES = (0.5, 0.4)  # of those two; the model hears too little overlap


@dataclass(frozen=True, slots=True, eq=False)
class Stretch:
    start: float
    end: float
    embedding: Floats
    alone_s: float  # how much of it has no other voice over it
    is_narrow_band: bool  # as on a telephone
    view: int
    voice: int  # the number that the segmentation model gave it within that view

    @property
    def weight_s(self) -> float:
        """How much it tells about its speaker. Never 0."""
        return max(FRAME_S, self.alone_s)


class _Place(NamedTuple):
    """A stretch that still waits for its embedding."""

    start: float
    end: float
    alone_s: float
    view: int
    voice: int


class _View(NamedTuple):
    first_frame: int
    samples: Floats
    classes: Floats


class StretchFinder:
    """Takes mono audio in blocks, and holds about a minute of it, and 10 s more for each worker."""

    def __init__(
        self,
        segmenter: Segmenter,
        embedder: Embedder,
        offset_s: float = 0.0,
        workers: Workers = AT_ONCE,
    ) -> None:
        self._offset_s, self._workers, self._segmenter = offset_s, workers, segmenter
        self._embeddings = Embeddings(embedder, workers)
        self._places: list[_Place] = []
        self._waiting_views: dict[int, Floats] = {}  # their samples, by their first frames
        self._coming_views: deque[Future[list[_View]]] = deque()
        self._held = np.zeros(0, np.float32)
        self._held_from_frame = 0
        self._next_frame = 0  # at which the next view starts
        self._taken_frames = 0  # the stretches before this frame have been found
        self._before: _View | None = None
        self._current: _View | None = None

    @property
    def _total_samples(self) -> int:
        return self._held_from_frame * FRAME_SAMPLES + len(self._held)

    def push(self, samples: Floats) -> Steps[None]:
        self._held = np.concatenate([self._held, samples])
        while self._total_samples >= self._next_frame * FRAME_SAMPLES + VIEW_SAMPLES:
            self._add_view(self._next_frame)
            self._next_frame += _HOP_FRAMES
            if len(self._waiting_views) == _VIEWS_AT_ONCE:
                yield from self._segment(leaving=self._workers.threads - 1)

    def finish(self) -> Steps[list[Stretch]]:
        """The last view ends with the audio."""
        last_frame = max(0, math.ceil((self._total_samples - VIEW_SAMPLES) / FRAME_SAMPLES))
        if not self._next_frame or last_frame > self._held_from_frame:
            self._add_view(last_frame)
        yield from self._segment(leaving=0)
        yield from self._advance(None)
        embedded = yield from self._embeddings.finish()
        return [
            Stretch(at.start, at.end, vector, at.alone_s, is_narrow_band, at.view, at.voice)
            for at, (vector, is_narrow_band) in zip(self._places, embedded, strict=True)
        ]

    def _add_view(self, first_frame: int) -> None:
        self._held = self._held[(first_frame - self._held_from_frame) * FRAME_SAMPLES :]
        self._held_from_frame = first_frame
        self._waiting_views[first_frame] = self._held[:VIEW_SAMPLES]

    def _segment(self, leaving: int) -> Steps[None]:
        """Begins the waiting views, and takes the results of all runs but the last few."""
        if waiting := self._waiting_views:
            self._coming_views.append(self._workers.submit(partial(self._views, waiting)))
            self._waiting_views = {}
        while len(self._coming_views) > leaving:
            for view in (yield from awaited(self._coming_views.popleft())):
                yield from self._advance(view)

    def _views(self, waiting: dict[int, Floats]) -> list[_View]:
        samples = np.stack([np.pad(own, (0, VIEW_SAMPLES - len(own))) for own in waiting.values()])
        # At its own level, quiet audio would sink below the floor of the features.
        samples /= np.maximum(np.abs(samples).max(axis=1, keepdims=True), 1e-6)
        return list(map(_View, waiting, samples, self._segmenter.classes(samples)))

    def _advance(self, after: _View | None) -> Steps[None]:
        before, view = self._before, self._current
        self._before, self._current = view, after
        if view is None:
            return
        speaks = _who_speaks(view, [each for each in (before, view, after) if each])
        heard_frames = (self._total_samples - FIRST_CENTRE_SAMPLE) // FRAME_SAMPLES
        speaks[max(0, heard_frames - view.first_frame) :] = False
        loudness_db = _loudness_db(view.samples)
        first = self._taken_frames - view.first_frame
        last = _handover(view, after, loudness_db, first) if after else VIEW_FRAMES
        self._taken_frames = view.first_frame + last
        is_alone = speaks & (speaks.sum(axis=1, keepdims=True) == 1)
        for voice in range(speaks.shape[1]):
            for run in _runs(speaks[:, voice]):
                for part in _parts(range(max(run.start, first), min(run.stop, last)), loudness_db):
                    yield from self._add_stretch(view, voice, part, is_alone[:, voice])

    def _add_stretch(self, view: _View, voice: int, part: range, is_alone: Flags) -> Steps[None]:
        frames = alone = part.start + np.flatnonzero(is_alone[part.start : part.stop])
        if len(alone) < _LEAST_EMBEDDED_FRAMES:  # so take whatever sounds there
            start = min(part.start, VIEW_FRAMES - _LEAST_EMBEDDED_FRAMES)
            frames = np.arange(start, max(part.stop, start + _LEAST_EMBEDDED_FRAMES))
        start_s = self._offset_s + _seconds(view.first_frame + part.start)
        end_s = self._offset_s + _seconds(view.first_frame + part.stop)
        self._places.append(_Place(start_s, end_s, len(alone) * FRAME_S, view.first_frame, voice))
        yield from self._embeddings.add(_in_frames(view.samples)[frames].ravel())


def _in_frames(samples: Floats) -> Floats:
    """A view's samples, with a row for each frame."""
    first = FIRST_CENTRE_SAMPLE - FRAME_SAMPLES // 2
    return samples[first : first + VIEW_FRAMES * FRAME_SAMPLES].reshape(VIEW_FRAMES, -1)


def _loudness_db(samples: Floats) -> Floats:
    powers = np.square(np.diff(_in_frames(samples))).mean(axis=1)  # without hum and rumble
    around = sliding_window_view(np.pad(powers, _LOUDNESS_FRAMES // 2), _LOUDNESS_FRAMES)
    return np.asarray(10 * np.log10(around.sum(axis=1) + 1e-9))


def _handover(view: _View, after: _View, loudness_db: Floats, earliest: int) -> int:
    """The frame at which the next view takes over: a quiet one, so that no word is cut in two."""
    shift = after.first_frame - view.first_frame
    halfway = (shift + VIEW_FRAMES) // 2
    first = max(halfway - _HANDOVER_FRAMES, earliest)
    return first + int(loudness_db[first : halfway + _HANDOVER_FRAMES].argmin())


def _seconds(frame: int) -> float:
    return (FIRST_CENTRE_SAMPLE + (frame - 0.5) * FRAME_SAMPLES) / SAMPLE_RATE


def _who_speaks(view: _View, voters: list[_View]) -> Flags:
    """Shape (frames, voices). All the views that cover a frame vote on how many voices it has."""
    votes, weights = np.zeros((VIEW_FRAMES, 2)), np.zeros((VIEW_FRAMES, 1))
    for voter in voters:
        shift = voter.first_frame - view.first_frame
        here = slice(max(0, shift), max(0, VIEW_FRAMES + min(0, shift)))
        there = slice(max(0, -shift), max(0, VIEW_FRAMES - max(0, shift)))
        votes[here] += (_VIEW_WEIGHTS * dots(voter.classes, _HAS_VOICES))[there]
        weights[here] += _VIEW_WEIGHTS[there]
    counts = (votes / weights > _LEAST_PROBABILITIES).sum(axis=1)
    ranks = dots(-view.classes, VOICES_IN_CLASS.T).argsort(axis=1).argsort(axis=1)
    return np.asarray(ranks < counts[:, None])


def _runs(speaks: Flags) -> list[range]:
    frames = np.flatnonzero(speaks)
    groups = np.split(frames, np.flatnonzero(np.diff(frames) > _PAUSE_FRAMES) + 1)
    return [range(group[0], group[-1] + 1) for group in groups if len(group) >= _LEAST_RUN_FRAMES]


def _parts(run: range, loudness_db: Floats) -> list[range]:
    """Cuts the run at its quietest frame, for as long as it is too long or has a pause."""
    first, last = run.start + _SHORTEST_PART_FRAMES, run.stop - _SHORTEST_PART_FRAMES
    if first >= last:
        return [run] if run else []
    cut = first + int(loudness_db[first:last].argmin())
    halves = range(run.start, cut), range(cut, run.stop)
    dip_db = min(loudness_db[half].max() for half in halves) - loudness_db[cut]
    if len(run) <= _LONGEST_FRAMES and dip_db < _PAUSE_DB:
        return [run]
    return [part for half in halves for part in _parts(half, loudness_db)]
