"""Pairs the words of two long texts, in about linear time.

Runs of words that each text has only once pin the two together. Edit distance does the rest,
between one pin and the next.
"""

import bisect
import itertools
from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

Pair = tuple[int, int]

_PIN_WORDS = 3
_LEAST_PINNED_SHARE = 0.5  # a text that repeats itself has few pins, and those may mislead
_MOST_COMPARISONS = 4e9  # texts with no pin for this long have nothing in common
_CHANCE_GAP_WORDS = 3


def matched(ours: Sequence[str], theirs: Sequence[str]) -> list[Pair]:
    """The places of equal words, in order."""
    numbers = {word: number for number, word in enumerate({*ours, *theirs})}
    a, b = [numbers[word] for word in ours], [numbers[word] for word in theirs]
    own, other = _unique_runs(a), _unique_runs(b)
    pins = _longest_rising([(at, other[run]) for run, at in own.items() if run in other])
    are_few = len(pins) < _LEAST_PINNED_SHARE * min(len(a), len(b))
    return max(_between(pins, a, b), _between([], a, b) if are_few else [], key=len)


def _between(pins: list[Pair], a: list[int], b: list[int]) -> list[Pair]:
    pairs: list[Pair] = []
    for (i, j), (stop_i, stop_j) in itertools.pairwise([(0, 0), *pins, (len(a), len(b))]):
        if (stop_i - i) * (stop_j - j) > _MOST_COMPARISONS:
            continue
        for block in Levenshtein.editops(a[i:stop_i], b[j:stop_j]).as_matching_blocks():
            pairs += [(i + block.a + n, j + block.b + n) for n in range(block.size)]
    return _without_chance(pairs, (len(a), len(b)))


def _unique_runs(words: list[int]) -> dict[tuple[int, ...], int]:
    places: dict[tuple[int, ...], int] = {}
    for at, run in enumerate(zip(*(words[n:] for n in range(_PIN_WORDS)), strict=False)):
        places[run] = -1 if run in places else at
    return {run: at for run, at in places.items() if at >= 0}


def _longest_rising(pairs: list[Pair]) -> list[Pair]:
    """Their first places rise already. This keeps as many as rise in the second too."""
    least_ends: list[int] = []  # of a chain of each length
    ranks = []
    for _, place in pairs:
        ranks.append(rank := bisect.bisect_left(least_ends, place))
        least_ends[rank : rank + 1] = [place]
    chain: list[Pair] = []
    for pair, rank in zip(reversed(pairs), reversed(ranks), strict=True):
        if rank == len(least_ends) - 1 - len(chain):
            chain.append(pair)
    return chain[::-1]


def _without_chance(pairs: list[Pair], lengths: Pair) -> list[Pair]:
    """Two passages that differ still share a "the" or an "of a" here and there."""
    runs: list[list[Pair]] = []
    for before, pair in itertools.pairwise([(-1, -1), *pairs]):
        if not runs or _gap(before, pair) >= _CHANCE_GAP_WORDS:
            runs.append([])
        runs[-1].append(pair)
    # A short line may well be all that matches at either end of the texts.
    return [
        pair
        for run in runs
        if len(run) >= min(_PIN_WORDS, lengths[0])
        or not (_gap((-1, -1), run[0]) and _gap(run[-1], lengths))
        for pair in run
    ]


def _gap(before: Pair, after: Pair) -> int:
    return max(after[0] - before[0], after[1] - before[1]) - 1
