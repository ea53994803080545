"""Groups the stretches of a recording by voice.

A group is the sum of its embeddings, each scaled by its seconds, and the sum of those seconds.
"""

import itertools
from collections.abc import Generator, Sequence

import numpy as np
from numpy.typing import NDArray

from earful.host.products import dots
from earful.speakers.networks import unit
from earful.speakers.stretches import Stretch
from earful.window import Floats

_LEAST_ALONE_S = 0.5  # an embedding of less speech is too vague to found a speaker on
_HALF_NOISE_S = 2.0  # an embedding of this much speech is half voice and half noise
_SAME_LIKENESS = 0.6
_NARROW_BAND_COSINE = 0.45  # what any two voices share on a telephone line
# A small group that is a little like a larger one is mostly that speaker laughing, or quoting
# somebody. The longer a recording, the more such groups it has.
_MINOR_SHARE, _MINOR_LIKENESS = 0.02, 0.45
# A speaker must hold the floor for this share of all speech, within these limits.
_LEAST_SHARE, _LEAST_HELD_S = 0.002, (1.2, 8.0)
_OVERLAP_WEIGHT = 0.25  # talk over another voice counts so much, since an echo can pass for it
# In a short recording the segmentation model may miss the only change of speaker. So a group with
# this much of the speech, and less than this likeness to every larger one, is a speaker regardless.
_STRANGER_S, _STRANGER_SHARE, _STRANGER_LIKENESS = 1.0, 0.15, 0.35
_HALVES_LIKENESS = 0.8  # two halves of one voice are more alike than this
# Stretches are grouped this many at a time, together with the largest groups so far. That keeps
# the time in proportion to the recording's length.
_BATCH = 200
_MOST_GROUPS = 200
_REFINEMENTS = 3
_ALL = slice(None)


def find_centres(
    stretches: Sequence[Stretch], least: int, most: int | None
) -> Generator[None, None, Floats]:
    """Returns a vector of length 1 for each speaker. It yields where the caller may pause."""
    clear = [each for each in stretches if each.alone_s >= _LEAST_ALONE_S]
    clear = clear or [max(stretches, key=lambda each: each.alone_s)]
    seconds = np.array([each.weight_s for each in clear], np.float32)
    vectors = np.stack([each.embedding for each in clear]) * seconds[:, None]
    shared = shared_cosine(clear)
    sums, weights = vectors[:0], seconds[:0]
    for first in range(0, len(clear), _BATCH):
        largest, batch = np.argsort(-weights)[:_MOST_GROUPS], slice(first, first + _BATCH)
        sums, weights = _linked(
            np.concatenate([sums[largest], vectors[batch]]),
            np.concatenate([weights[largest], seconds[batch]]),
            shared,
        )
        yield
    sums, weights = _without_minor_groups(sums, weights, shared)
    held_s = yield from _seconds_held(stretches, unit(sums))
    is_speaker = held_s >= min(held_s.max(), np.clip(_LEAST_SHARE * seconds.sum(), *_LEAST_HELD_S))
    is_speaker |= _is_clear_stranger(sums, weights, shared)
    sums, weights = sums[is_speaker], weights[is_speaker]
    while most and len(sums) > most:
        sums, weights = _cheapest_pair_merged(sums, weights)
    centres = _refined(unit(sums), vectors)
    if len(centres) < least:
        vectors = np.stack([each.embedding * np.float32(each.weight_s) for each in stretches])
        while len(centres) < min(least, len(vectors)):
            centres = yield from _with_one_more(centres, vectors, shared)
    return centres


def narrow_band_share(stretches: Sequence[Stretch]) -> float:
    narrow_s = sum(each.weight_s for each in stretches if each.is_narrow_band)
    return narrow_s / sum(each.weight_s for each in stretches)


def shared_cosine(stretches: Sequence[Stretch]) -> float:
    """What any two voices of this recording have in common."""
    return _NARROW_BAND_COSINE * narrow_band_share(stretches)


def _likeness(sums: Floats, weights: Floats, shared: float = 0.0, of: slice = _ALL) -> Floats:
    """Estimates the cosines between the voices themselves: of the groups `of`, with every group.

    The cosine `shared` is due to the recording, and is taken out.
    """
    centres, gains = unit(sums), _noise_gains(weights)
    return (dots(centres[of], centres) - shared) / (1 - shared) * gains[of, None] * gains


def _noise_gains(weights: Floats) -> Floats:
    """Noise lowers a group's cosines by this factor. The less speech it has, the more noise."""
    return np.sqrt(1 + _HALF_NOISE_S / weights)


def _linked(sums: Floats, weights: Floats, shared: float) -> tuple[Floats, Floats]:
    """Merges the two most alike groups, until no two are alike enough."""
    likeness = _likeness(sums, weights, shared)
    np.fill_diagonal(likeness, -np.inf)
    is_left = np.ones(len(sums), np.bool_)
    while likeness.max() >= _SAME_LIKENESS:
        kept, gone = divmod(int(likeness.argmax()), len(sums))
        sums[kept] += sums[gone]
        weights[kept] += weights[gone]
        is_left[gone] = False
        row = _likeness(sums, weights, shared, slice(kept, kept + 1))[0]
        likeness[kept] = likeness[:, kept] = np.where(is_left, row, -np.inf)
        likeness[gone] = likeness[:, gone] = likeness[kept, kept] = -np.inf
    return sums[is_left], weights[is_left]


def _without_minor_groups(sums: Floats, weights: Floats, shared: float) -> tuple[Floats, Floats]:
    is_like_larger = _is_like_larger(sums, weights, shared, _MINOR_LIKENESS)
    is_minor = is_like_larger & (weights < _MINOR_SHARE * weights.sum())
    return sums[~is_minor], weights[~is_minor]


def _is_clear_stranger(sums: Floats, weights: Floats, shared: float) -> NDArray[np.bool_]:
    is_large = weights >= max(_STRANGER_S, _STRANGER_SHARE * weights.sum())
    return is_large & ~_is_like_larger(sums, weights, shared, _STRANGER_LIKENESS)


def _is_like_larger(
    sums: Floats, weights: Floats, shared: float, likeness: float
) -> NDArray[np.bool_]:
    is_alike = _likeness(sums, weights, shared) >= likeness
    return np.asarray((is_alike & (weights > weights[:, None])).any(axis=1))


def _seconds_held(stretches: Sequence[Stretch], centres: Floats) -> Generator[None, None, Floats]:
    """For each centre, its speech in those voices of a view that are mostly its own.

    A group that the segmentation model never heard as a voice of its own is unlikely to be one.
    """
    held_s = np.zeros(len(centres), np.float32)
    for _, group in itertools.groupby(stretches, lambda each: (each.view, each.voice)):
        voice = list(group)
        if clear := [each for each in voice if each.alone_s >= _LEAST_ALONE_S]:
            nearest = dots(np.stack([each.embedding for each in clear]), centres).argmax(axis=1)
            seconds = np.bincount(nearest, [each.weight_s for each in clear])
            overlapped_s = sum(each.end - each.start - each.alone_s for each in voice)
            held_s[seconds.argmax()] += seconds.max() + _OVERLAP_WEIGHT * overlapped_s
        yield
    return held_s


def _cheapest_pair_merged(sums: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """By Ward's measure, so that a stray remark is merged before two main speakers are."""
    costs = (1 - dots(unit(sums), unit(sums))) / (1 / weights + 1 / weights[:, None])
    np.fill_diagonal(costs, np.inf)
    kept, gone = divmod(int(costs.argmin()), len(sums))
    sums[kept] += sums[gone]
    weights[kept] += weights[gone]
    return np.delete(sums, gone, axis=0), np.delete(weights, gone)


def _with_one_more(
    centres: Floats, vectors: Floats, shared: float
) -> Generator[None, None, Floats]:
    """Splits the speaker whose two parts differ most clearly.

    The missing speaker either sounds like another, or hardly speaks. So each speaker is tried both
    in halves and without the stretch that fits least. `vectors` have their weights as lengths.
    """
    nearest, lengths = dots(vectors, centres).argmax(axis=1), np.linalg.norm(vectors, axis=1)
    best_score, best = -np.inf, np.concatenate([centres, centres[:1]])
    for speaker in np.flatnonzero(np.bincount(nearest) > 1):
        own, weights = vectors[nearest == speaker], lengths[nearest == speaker]
        axis = _main_axis(own - dots(own, centres[[speaker]]) * centres[speaker])
        fits = dots(unit(own), centres[[speaker]])[:, 0] * _noise_gains(weights)
        oddest = own[fits.argmin()]
        halves = _refined(unit(centres[speaker] + np.stack([axis, -axis])), own)
        for pair in (halves, np.stack([centres[speaker], unit(oddest)])):
            seconds = np.bincount(dots(own, pair).argmax(axis=1), weights, 2).astype(np.float32)
            if not seconds.all():
                continue
            score = seconds.min() * (_HALVES_LIKENESS - _likeness(pair, seconds, shared)[0, 1])
            if score > best_score:
                best_score, best = score, np.concatenate([np.delete(centres, speaker, 0), pair])
        yield
    return best


def _main_axis(rows: Floats) -> Floats:
    axis: Floats = rows[np.linalg.norm(rows, axis=1).argmax()]
    for _ in range(10):  # power iteration
        axis = unit((rows * dots(rows, axis[None])).sum(axis=0))
    return axis


def _refined(centres: Floats, vectors: Floats) -> Floats:
    """Moves each centre to the middle of the vectors that are nearest to it."""
    for _ in range(_REFINEMENTS):
        sums = centres * np.float32(1e-3)  # one that is nearest to none stays where it is
        np.add.at(sums, dots(vectors, centres).argmax(axis=1), vectors)
        centres = unit(sums)
    return centres
