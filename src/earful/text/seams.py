"""Joins the words of two windows that overlap, where they agree."""

from collections.abc import Sequence
from dataclasses import replace

from earful.text.sentences import ends_sentence
from earful.text.words import bare
from earful.transcript import Segment, Word, divided

_SAME_WORD_S = 0.6  # two decodes may time one word this far apart
_LONGEST_MERGED_S = 30.0


def meeting_point(before: Sequence[Word], after: Sequence[Word]) -> tuple[int, int]:
    """`before[:i] + after[j:]` has each word once. Each side is least reliable at its edge."""
    if not (before and after) or before[-1].end <= after[0].start:
        return len(before), 0
    middle_s = (after[0].start + min(before[-1].end, after[-1].end)) / 2
    pairs = {
        (i, j)
        for i, old in enumerate(before)
        if old.end > after[0].start - _SAME_WORD_S
        for j, new in enumerate(after)
        if abs(old.start - new.start) <= _SAME_WORD_S and bare(old.text) == bare(new.text)
    }
    if not pairs:
        return _count_before(before, middle_s), _count_before(after, middle_s)

    def doubt(pair: tuple[int, int]) -> tuple[int, float]:
        i, j = pair
        neighbours = len(pairs & {(i - 1, j - 1), (i + 1, j + 1)})
        apart_s = abs(before[i].start - after[j].start)  # tells a word from its own repeat
        return -neighbours, 4 * apart_s + abs(before[i].start - middle_s)

    i, j = min(sorted(pairs), key=doubt)
    # A window's first word gets a capital and its last a full stop, rightly or not.
    return (i, j) if i + 1 == len(before) and j else (i + 1, j + 1)


def joined_at_seam(before: Sequence[Segment], after: Sequence[Segment]) -> list[Segment]:
    """A sentence that runs across the seam becomes one segment."""
    if not all(segment.words for segment in (*before, *after)):
        return [*before, *after]
    old, new = ([word for segment in side for word in segment.words] for side in (before, after))
    stop, start = meeting_point(old, new)
    first, second = _sliced(before, 0, stop), _sliced(after, start, len(new))
    if not (first and second):
        return first + second
    a, b = first[-1], second[0]
    if b.start < a.end:
        words = tuple(replace(w, start=max(w.start, a.end), end=max(w.end, a.end)) for w in b.words)
        b = replace(b, start=a.end, end=max(a.end, b.end), words=words)
    is_alike = (a.language, a.speaker, a.model) == (b.language, b.speaker, b.model)
    is_one = (
        is_alike
        and b.end - a.start <= _LONGEST_MERGED_S
        and not ends_sentence(a.text, b.text, a.language)
    )
    whole = replace(
        a, text=a.text + b.text, end=b.end, tokens=a.tokens + b.tokens, words=a.words + b.words
    )
    return [*first[:-1], *([whole] if is_one else [a, b]), *second[1:]]


def _count_before(words: Sequence[Word], time_s: float) -> int:
    return sum(word.start + word.end < 2 * time_s for word in words)


def _sliced(segments: Sequence[Segment], start: int, stop: int) -> list[Segment]:
    """What is left of the segments with only these of their words."""
    kept = []
    for segment in segments:
        left_out, own = segment.words[: max(0, start)], segment.words[max(0, start) : max(0, stop)]
        if own == segment.words:
            kept.append(segment)
        elif own:
            kept.append(divided(segment, filter(None, [left_out, own]))[-1])
        start, stop = start - len(segment.words), stop - len(segment.words)
    return kept
