"""Groups the stretches of a recording by voice."""

from collections.abc import Generator, Sequence

import numpy as np

from earful.speakers.networks import unit
from earful.speakers.stretches import Stretch
from earful.window import Floats

_LEAST_ALONE_S = 1.0  # an embedding of less speech is too vague to found a speaker on
_SAME_MEAN_COSINE = 0.45  # between the embeddings of two groups
_SAME_CENTRE_COSINE = 0.75  # a centre has less noise than an embedding, so the bar is higher
# A little speech that differs from a speaker's usual voice is mostly that speaker laughing, or
# quoting somebody. The longer a recording, the more such groups it has.
_MINOR_S, _MINOR_SHARE = 6.0, 0.02
_MINOR_COSINE = 0.4
_STRAY_S, _STRAY_SHARE = 1.0, 0.002  # less than this is no speaker, whatever it sounds like
_MOST_STRAY_S = 10.0
# Stretches are grouped this many at a time, together with the largest groups so far. That keeps
# the time in proportion to the recording's length.
_BATCH = 300
_MOST_GROUPS = 200
_REFINEMENTS = 3


def find_centres(
    stretches: Sequence[Stretch], least: int, most: int | None
) -> Generator[None, None, Floats]:
    """Returns a vector of length 1 for each speaker. It yields where the caller may pause."""
    clear = [each for each in stretches if each.alone_s >= _LEAST_ALONE_S]
    clear = clear or [max(stretches, key=lambda each: each.alone_s)]
    seconds = np.array([each.weight_s for each in clear], np.float32)
    vectors = np.stack([each.embedding for each in clear]) * seconds[:, None]
    sums, weights = vectors[:0], seconds[:0]
    for first in range(0, len(clear), _BATCH):
        largest, batch = np.argsort(-weights)[:_MOST_GROUPS], slice(first, first + _BATCH)
        sums, weights = _linked(
            np.concatenate([sums[largest], vectors[batch]]),
            np.concatenate([weights[largest], seconds[batch]]),
        )
        yield
    sums, weights = _absorbed(sums, weights)
    while most and len(sums) > most:
        sums, weights = _cheapest_pair_merged(sums, weights)
    centres = _refined(unit(sums), vectors)
    if len(centres) < least:
        vectors = np.stack([each.embedding * np.float32(each.weight_s) for each in stretches])
        while len(centres) < min(least, len(vectors)):
            centres = yield from _with_one_more(centres, vectors)
    return centres


def _linked(sums: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Average linkage. The mean cosine between two groups is the dot product of their means."""
    means = sums / weights[:, None]
    cosines = dots(means, means)
    np.fill_diagonal(cosines, -np.inf)
    is_left = np.ones(len(sums), np.bool_)
    while cosines.max() >= _SAME_MEAN_COSINE:
        kept, gone = divmod(int(cosines.argmax()), len(sums))
        total = weights[kept] + weights[gone]
        mean = (weights[kept] * cosines[kept] + weights[gone] * cosines[gone]) / total
        cosines[kept] = cosines[:, kept] = mean
        cosines[gone] = cosines[:, gone] = -np.inf
        sums[kept], weights[kept], is_left[gone] = sums[kept] + sums[gone], total, False
    return sums[is_left], weights[is_left]


def _absorbed(sums: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Gives each group to a larger one that it resembles, if there is one."""
    minor_s = max(_MINOR_S, _MINOR_SHARE * weights.sum())
    stray_s = np.clip(_STRAY_SHARE * weights.sum(), _STRAY_S, _MOST_STRAY_S)
    first, *others = np.argsort(-weights)
    kept = [first]
    for group in others:
        cosines = dots(unit(sums[[group]]), unit(sums[kept]))[0]
        bar = _MINOR_COSINE if weights[group] < minor_s else _SAME_CENTRE_COSINE
        if cosines.max() < bar and weights[group] >= stray_s:
            kept.append(group)
        else:
            sums[kept[cosines.argmax()]] += sums[group]
            weights[kept[cosines.argmax()]] += weights[group]
    return sums[kept], weights[kept]


def _cheapest_pair_merged(sums: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """By Ward's measure, so that a stray remark is merged before two main speakers are."""
    costs = (1 - dots(unit(sums), unit(sums))) / (1 / weights + 1 / weights[:, None])
    np.fill_diagonal(costs, np.inf)
    kept, gone = divmod(int(costs.argmin()), len(sums))
    sums[kept] += sums[gone]
    weights[kept] += weights[gone]
    return np.delete(sums, gone, axis=0), np.delete(weights, gone)


def _with_one_more(centres: Floats, vectors: Floats) -> Generator[None, None, Floats]:
    """Splits the speaker whose two parts differ most clearly.

    The missing speaker either sounds like another, or hardly speaks. So each speaker is tried both
    in halves and without the stretch that fits least. `vectors` have their weights as lengths.
    """
    nearest, lengths = dots(vectors, centres).argmax(axis=1), np.linalg.norm(vectors, axis=1)
    best_score, best = -np.inf, np.concatenate([centres, centres[:1]])
    for speaker in np.flatnonzero(np.bincount(nearest) > 1):
        own, weights = vectors[nearest == speaker], lengths[nearest == speaker]
        along = dots(own, centres[[speaker]])
        axis = _main_axis(own - along * centres[speaker])
        oddest = own[(_SAME_CENTRE_COSINE * weights - along[:, 0]).argmax()]
        halves = _refined(unit(centres[speaker] + np.stack([axis, -axis])), own)
        for pair in (halves, np.stack([centres[speaker], unit(oddest)])):
            smaller_s = np.bincount(dots(own, pair).argmax(axis=1), weights, 2).min()
            score = smaller_s * (_SAME_CENTRE_COSINE - pair[0] @ pair[1])
            if smaller_s and score > best_score:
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


def dots(rows: Floats, others: Floats) -> Floats:
    """Of every row with every other. Unlike a matrix product, it wakes no BLAS threads."""
    return np.asarray(np.einsum("id,jd->ij", rows, others))
