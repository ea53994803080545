"""Finds when each word is spoken, from the attention of the heads that follow the audio."""

import codecs
import math
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earful.engines.networks.whisper.features import SECONDS_PER_POSITION
from earful.engines.whisper.search.attention import softmax
from earful.text.words import is_unspaced
from earful.transcript import Segment, Token, Word
from earful.window import Floats, Span, spans_within

_MEDIAN_WIDTH = 7
_OPENING_MARKS = ("Ps", "Pi")  # Unicode categories
# Alignment counts a pause as part of a word beside it. A pause longer than this is trimmed off.
_LONGEST_ABSORBED_PAUSE_S = 0.6
_SOFT_ONSET_S = 0.15


def token_starts_s(scores: Floats, opening_length: int) -> list[float]:
    """When each text token starts, and last when the text ends.

    `scores` covers the opening, the text and the end token. The query that predicts a token is
    the one before it.
    """
    weights = softmax(scores)
    weights -= weights.mean(axis=1, keepdims=True)
    weights /= weights.std(axis=1, keepdims=True) + 1e-12
    weights = weights[:, opening_length - 1 : -1]
    smoothed = np.mean([_median_filter(head) for head in weights], axis=0)
    return [float(start) * SECONDS_PER_POSITION for start in cheapest_path_starts(-smoothed)]


def cheapest_path_starts(costs: NDArray[np.floating]) -> list[int]:
    """Dynamic time warping: the first column of each row on the cheapest monotonic path."""
    rows, columns = costs.shape
    totals = np.full((rows + 1, columns + 1), np.inf)
    totals[0, 0] = 0
    entries = np.empty((rows, columns))
    for row in range(rows):
        # Entering at column k and running on to j costs entries[k] + running[j].
        running = np.cumsum(costs[row], dtype=np.float64)
        entries[row] = np.minimum(totals[row, :-1], totals[row, 1:]) - (running - costs[row])
        totals[row + 1, 1:] = np.minimum.accumulate(entries[row]) + running
    starts, column = [], columns - 1
    for row in reversed(range(rows)):
        column = int(entries[row, : column + 1].argmin())
        starts.append(column)
        if column and totals[row, column] <= totals[row, column + 1]:
            column -= 1
    return starts[::-1]


def with_words(segment: Segment, starts_s: Sequence[float], speech: Sequence[Span]) -> Segment:
    """`starts_s` has one more entry than the segment has tokens."""
    words: list[Word] = []
    opener = ""
    for text, first, stop in _split_words(segment.tokens):
        bare = text.strip()
        is_mark = all(unicodedata.category(character)[0] == "P" for character in bare)
        opens = text[0].isspace() or unicodedata.category(text[0]) in _OPENING_MARKS
        if is_mark and words and not opener and not opens:
            words[-1] = replace(words[-1], text=words[-1].text + text)
        elif is_mark:
            opener += text
        else:
            start, end = _without_pauses(starts_s[first], starts_s[stop], speech)
            chances = [math.exp(token.logprob) for token in segment.tokens[first:stop]]
            words.append(Word(opener + text, start, end, sum(chances) / len(chances)))
            opener = ""
    if not words:
        words, opener = [Word(opener, starts_s[0], starts_s[-1], 0.0)], ""
    words[-1] = replace(words[-1], text=words[-1].text + opener)
    return replace(segment, words=tuple(words), start=words[0].start, end=words[-1].end)


def _split_words(tokens: Sequence[Token]) -> list[tuple[str, int, int]]:
    """Text, first token and stop token of each word or trailing mark. No character is split."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="ignore")
    units: list[tuple[str, int, int]] = []
    text, first = "", 0
    for stop, token in enumerate(tokens, 1):
        text += decoder.decode(token.piece)
        if text and (not decoder.getstate()[0] or stop == len(tokens)):
            units.append((text, first, stop))
            text, first = "", stop
    words: list[tuple[str, int, int]] = []
    for index, (text, first, stop) in enumerate(units):
        following = units[index + 1][0] if index + 1 < len(units) else " "
        if words and _continues(words[-1][0], text, following):
            words[-1] = (words[-1][0] + text, words[-1][1], stop)
        else:
            words.append((text, first, stop))
    return words


def _continues(word: str, unit: str, following: str) -> bool:
    if unicodedata.category(unit[0])[0] == "M":  # a combining mark belongs to its base
        return True
    if unit[0].isspace() or is_unspaced(unit[0]) or is_unspaced(word[-1]):
        return False
    # A mark inside a word, as in 3.5 or well-known, does not end it.
    is_mark = all(unicodedata.category(character)[0] == "P" for character in unit)
    return not is_mark or (following[0].isalnum() and not is_unspaced(following[0]))


def _without_pauses(start_s: float, end_s: float, speech: Sequence[Span]) -> Span:
    spoken = spans_within(speech, start_s, end_s)
    if not spoken:
        return start_s, end_s
    first_s, last_s = max(spoken, key=lambda span: span[1] - span[0])
    if start_s == 0:  # the first word also gets the window's padding
        start_s = max(0.0, first_s - _SOFT_ONSET_S)
    return (
        first_s if first_s - start_s > _LONGEST_ABSORBED_PAUSE_S else start_s,
        last_s if end_s - last_s > _LONGEST_ABSORBED_PAUSE_S else end_s,
    )


def _median_filter(values: Floats) -> Floats:
    half = _MEDIAN_WIDTH // 2
    if values.shape[1] <= half:
        return values
    padded = np.pad(values, ((0, 0), (half, half)), mode="reflect")
    return np.sort(sliding_window_view(padded, _MEDIAN_WIDTH, axis=1))[..., half]
