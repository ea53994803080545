"""Breaks a transcript into subtitles that people can read."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from earful.formats.breaks import (
    LONG_PAUSE_S,
    SENTENCE_END_COST,
    break_cost,
    columns,
    is_wide,
    unbreakable,
)
from earful.request.options import Options
from earful.text.words import split_words
from earful.transcript import Segment, Transcript, Word

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
LONGEST_CUE_S = 7.0
_MAX_CUE_WORDS = 100
# Where the pause after it leaves room, a cue stays up for this long, and until it can be read.
_READABLE_S = 1.0
_COLUMNS_READ_PER_S = 20
_BRIEFEST_S = 0.05
_CUE_COST = 1.0
_WIDE_SCRIPT_COLUMNS = 32  # 16 Chinese characters say as much as a full line of Latin letters


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    lines: tuple[str, ...]
    speaker: str | None = None


def readable_cues(
    transcript: Transcript, line_length: int, line_count: int, label: str = ""
) -> list[Cue]:
    """`line_length` is in columns. A word longer than a line stays whole.

    A speaker's lines leave room for their name in the template `label`.
    """
    # Whisper ends segments in mid-phrase, so cues are made from each speaker's whole turn.
    turns = itertools.groupby(
        transcript.segments, lambda each: (each.speaker, each.language or transcript.language)
    )
    cues = []
    for (speaker, language), turn in turns:
        words = [word for segment in turn for word in timed_words(segment)]
        room = line_length - columns(label.format(speaker) if speaker else "")
        length = _line_length_for(joined(words), max(1, line_length // 2, room))
        for own in _phrases(unbreakable(words, language, length), length, line_count):
            cues.append(Cue(own[0].start, own[-1].end, _balanced_lines(own, length), speaker))
    cues = without_overlap(cues)
    limits_s = [*(cue.start for cue in cues[1:]), transcript.duration]
    return [
        replace(cue, end=max(cue.end, min(cue.start + _reading_time_s(cue), limit_s)))
        for cue, limit_s in zip(cues, limits_s, strict=False)
    ]


def _line_length_for(text: str, asked: int) -> int:
    """Chinese, Japanese and Korean get shorter lines, unless longer ones were asked for."""
    is_wide_script = sum(map(is_wide, text)) > len(text) / 4
    is_usual = asked <= Options.max_line_length
    return min(asked, _WIDE_SCRIPT_COLUMNS) if is_wide_script and is_usual else asked


def _reading_time_s(cue: Cue) -> float:
    return max(_READABLE_S, columns(" ".join(cue.lines)) / _COLUMNS_READ_PER_S)


def without_overlap(cues: Sequence[Cue]) -> list[Cue]:
    """When two people talk at once, the first cue gets a second, and then the next replaces it."""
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
    # For each number of words: the least cost of dividing them, and where the last cue starts.
    best: list[tuple[float, int]] = [(0.0, 0), *[(math.inf, 0)] * len(words)]
    costs_after = [*itertools.starmap(break_cost, itertools.pairwise(words)), 0.0]
    for first in range(len(words)):
        width, holds_sentence_end = 0, False
        lines = _line_numbers(words[first : first + _MAX_CUE_WORDS], line_length, columns)
        for last, line in enumerate(lines, first):
            if last > first and (
                line >= line_count
                # Time may also jump back, where an editor has moved a sentence.
                or abs(words[last].start - words[last - 1].end) >= LONG_PAUSE_S
                or words[last].end - words[first].start > LONGEST_CUE_S
            ):
                break
            width += columns(words[last].text)
            unused = max(0.0, 1 - width / (line_length * line_count))
            cost = best[first][0] + _CUE_COST + unused**2 + costs_after[last]
            if holds_sentence_end and costs_after[last] > 0:  # it would end on half a sentence
                cost += _CUE_COST
            holds_sentence_end |= costs_after[last] == SENTENCE_END_COST
            best[last + 1] = min(best[last + 1], (cost, first))
    phrases, stop = [], len(words)
    while stop:
        phrases.append(words[best[stop][1] : stop])
        stop = best[stop][1]
    return phrases[::-1]


def _line_numbers(
    words: Sequence[Word], line_length: int, measure: Callable[[str], int]
) -> Iterator[int]:
    line, used = -1, math.inf
    for word in words:
        used += measure(word.text)
        if used > line_length:
            line, used = line + 1, measure(word.text.lstrip())
        yield line


def wrapped(
    words: Sequence[Word], line_length: int, measure: Callable[[str], int] = len
) -> list[list[Word]]:
    numbered = zip(_line_numbers(words, line_length, measure), words, strict=True)
    return [[word for _, word in line] for _, line in itertools.groupby(numbered, lambda p: p[0])]


def _balanced_lines(words: list[Word], line_length: int) -> tuple[str, ...]:
    lines = wrapped(words, line_length, columns)
    if len(lines) == 2:
        costs = {len(lines[0]): math.inf}
        for index in range(1, len(words)):
            longest = max(columns(joined(words[:index])), columns(joined(words[index:])))
            if longest <= line_length:
                costs[index] = 10 * longest / line_length + break_cost(
                    *words[index - 1 : index + 1]
                )
        index = min(costs, key=costs.__getitem__)
        lines = [words[:index], words[index:]]
    return tuple(map(joined, lines))
