"""Changes the words of segments, and keeps their times."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from earful.text.words import split_words
from earful.transcript import Segment, Word


class Rewrite(NamedTuple):
    """The words from `start` to before `stop` become `text`, with its space and punctuation."""

    start: int
    stop: int
    text: str
    is_one_word: bool = True  # even if it has spaces, so that no subtitle breaks inside it


def words_in(segments: Iterable[Segment]) -> list[str]:
    return [word.text for segment in segments for word in _words_of(segment)]


def respellings(words: Sequence[str], written: Sequence[str]) -> Iterator[Rewrite]:
    """`written` has a text for each word. An empty one means that the word before took it in."""
    starts = [at for at, text in enumerate(written) if text]
    for start, stop in itertools.pairwise([*starts, len(words)]):
        if stop > start + 1 or written[start] != words[start]:
            yield Rewrite(start, stop, written[start], is_one_word=False)


def rewritten(segments: Sequence[Segment], rewrites: Iterable[Rewrite]) -> list[Segment]:
    """A rewrite may run on into the next segment. Tokens stay the model's own."""
    slots = [[word] for segment in segments for word in _words_of(segment)]
    for start, stop, text, is_one_word in rewrites:
        said = [slot.pop() for slot in slots[start:stop]]
        word = Word(text, said[0].start, said[-1].end, min(each.probability for each in said))
        slots[start] += [] if not text else [word] if is_one_word else _split_at_spaces(word)
    done, unread = [], iter(slots)
    for segment in segments:
        old = _words_of(segment)
        new = tuple(itertools.chain.from_iterable(itertools.islice(unread, len(old))))
        if new == old:
            done.append(segment)
        elif new:
            changed = replace(segment, text="".join(word.text for word in new))
            if segment.words:
                start_s = new[0].start if new[0].start > old[0].start else segment.start
                changed = replace(
                    changed, start=start_s, end=max(segment.end, new[-1].end), words=new
                )
            done.append(changed)
    return done


def _words_of(segment: Segment) -> tuple[Word, ...]:
    untimed = (Word(text, segment.start, segment.end, 1.0) for text in split_words(segment.text))
    return segment.words or tuple(untimed)


def _split_at_spaces(word: Word) -> list[Word]:
    texts = re.split(r"(?<=\S)(?=\s+\S)", word.text)
    per_character_s = (word.end - word.start) / len(word.text)
    edges = itertools.accumulate(map(len, texts), initial=0)
    spans = itertools.pairwise(round(word.start + edge * per_character_s, 3) for edge in edges)
    return [Word(text, *span, word.probability) for text, span in zip(texts, spans, strict=True)]
