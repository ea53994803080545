"""Breaks a transcript into subtitles that people can read."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from earful.text import split_words
from earful.transcript import Segment, Transcript, Word

_SENTENCE_ENDS = tuple(".!?…。！？؟।")
_CLAUSE_ENDS = tuple(",;:—–、，；：،")
_CLOSERS = "\"'”’»)]」』）"
_TITLES = frozenset({"Mr.", "Mrs.", "Ms.", "Dr.", "St."})
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")

_SHORT_PAUSE_S = 0.3
_LONG_PAUSE_S = 1.2  # no cue stays up across it
_LONGEST_CUE_S = 7.0
_MAX_CUE_WORDS = 100
_READABLE_S = 1.0  # shorter cues stay up this long, where there is room
_BRIEFEST_S = 0.05
_CUE_COST = 1.0
_SENTENCE_END_COST = -1.7
_MID_PHRASE_COST = 3.0


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    lines: tuple[str, ...]
    speaker: str | None = None


def readable_cues(transcript: Transcript, line_length: int, line_count: int) -> list[Cue]:
    """A word longer than a line stays whole."""
    # Whisper ends segments in mid-phrase, so cues are made from each speaker's whole turn.
    turns = itertools.groupby(transcript.segments, lambda segment: segment.speaker)
    cues = [
        Cue(words[0].start, words[-1].end, _balanced_lines(words, line_length), speaker)
        for speaker, turn in turns
        for words in _phrases([w for s in turn for w in timed_words(s)], line_length, line_count)
    ]
    cues = without_overlap(cues)
    limits_s = [*(cue.start for cue in cues[1:]), transcript.duration]
    return [
        replace(cue, end=max(cue.end, min(cue.start + _READABLE_S, limit_s)))
        for cue, limit_s in zip(cues, limits_s, strict=False)
    ]


def without_overlap(cues: Sequence[Cue]) -> list[Cue]:
    """When two people talk at once, the later cue waits a little and then takes over."""
    ordered: list[Cue] = []
    for cue in sorted(cues, key=lambda cue: cue.start):
        start = cue.start
        if ordered:
            before = ordered[-1]
            start = max(start, min(before.end, before.start + _READABLE_S))
            ordered[-1] = replace(before, end=min(before.end, start))
        ordered.append(replace(cue, start=start, end=max(cue.end, start + _BRIEFEST_S)))
    return ordered


def timed_words(segment: Segment) -> list[Word]:
    """Without word times from the model, the segment's time is shared out by characters."""
    if segment.words:
        words = [replace(word, text=one_line(word.text)) for word in segment.words]
        return [word for word in words if word.text.strip()]
    texts = split_words(one_line(segment.text))
    edges = [0, *itertools.accumulate(map(len, texts))]
    per_character_s = (segment.end - segment.start) / max(1, edges[-1])
    times = [round(segment.start + edge * per_character_s, 3) for edge in edges]
    return [Word(text, times[i], times[i + 1], 0.0) for i, text in enumerate(texts)]


def one_line(text: str) -> str:
    return re.sub(r"\s+", " ", _CONTROL_CHARACTERS.sub(" ", text))


def joined(words: Sequence[Word]) -> str:
    return "".join(word.text for word in words).strip()


def _phrases(words: list[Word], line_length: int, line_count: int) -> list[list[Word]]:
    """The cheapest division into cues: few, of even length, and broken where speech breaks."""
    best: list[tuple[float, int]] = [(0.0, 0), *[(math.inf, 0)] * len(words)]
    for first in range(len(words)):
        characters, holds_sentence_end = 0, False
        for last, line in enumerate(
            _line_numbers(words[first : first + _MAX_CUE_WORDS], line_length), first
        ):
            if last > first and (
                line >= line_count
                or words[last].start - words[last - 1].end >= _LONG_PAUSE_S
                or words[last].end - words[first].start > _LONGEST_CUE_S
            ):
                break
            characters += len(words[last].text)
            unused = max(0.0, 1 - characters / (line_length * line_count))
            break_cost = _break_cost(words, last + 1)
            cost = best[first][0] + _CUE_COST + unused**2 + break_cost
            if holds_sentence_end and break_cost > 0:  # the next sentence's start would dangle
                cost += _CUE_COST
            holds_sentence_end |= break_cost == _SENTENCE_END_COST
            best[last + 1] = min(best[last + 1], (cost, first))
    phrases, stop = [], len(words)
    while stop:
        phrases.append(words[best[stop][1] : stop])
        stop = best[stop][1]
    return phrases[::-1]


def _break_cost(words: Sequence[Word], index: int) -> float:
    """Of a break before `words[index]`."""
    if index == len(words):
        return 0.0
    before = words[index - 1].text.strip().rstrip(_CLOSERS)
    if before.endswith(_SENTENCE_ENDS) and before not in _TITLES:
        return _SENTENCE_END_COST
    if before.endswith(_CLAUSE_ENDS):
        return 0.0
    has_pause = words[index].start - words[index - 1].end >= _SHORT_PAUSE_S
    return _CUE_COST if has_pause else _MID_PHRASE_COST


def _line_numbers(words: Sequence[Word], line_length: int) -> Iterator[int]:
    line, used = -1, math.inf
    for word in words:
        used += len(word.text)
        if used > line_length:
            line, used = line + 1, len(word.text.lstrip())
        yield line


def wrapped(words: Sequence[Word], line_length: int) -> list[list[Word]]:
    numbered = zip(_line_numbers(words, line_length), words, strict=True)
    return [[word for _, word in line] for _, line in itertools.groupby(numbered, lambda p: p[0])]


def _balanced_lines(words: list[Word], line_length: int) -> tuple[str, ...]:
    lines = wrapped(words, line_length)
    if len(lines) == 2:
        costs = {len(lines[0]): math.inf}
        for index in range(1, len(words)):
            longest = max(len(joined(words[:index])), len(joined(words[index:])))
            if longest <= line_length:
                costs[index] = 10 * longest / line_length + _break_cost(words, index)
        index = min(costs, key=costs.__getitem__)
        lines = [words[:index], words[index:]]
    return tuple(map(joined, lines))
