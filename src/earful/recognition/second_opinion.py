"""Finds where Parakeet may have missed one of the user's terms, and takes Whisper's word for it.

Parakeet's other words stay, so that a hint costs other speech nothing. All are pure functions.
"""

import difflib
from collections.abc import Iterable, Iterator, Sequence

from earful.text.lexicon import is_everyday
from earful.text.rewriting import Rewrite, rewritten
from earful.text.terms import Terms, as_said, in_place_of
from earful.text.words import bare
from earful.transcript import Segment, Word

_MOST_WORDS = 4  # that a term is misheard as
# A name that is not spelt as it sounds, such as Siobhan, shows only by Parakeet's doubt.
_DOUBTFUL = 0.85
_SURE = 0.97
_ALIKE, _SOMEWHAT_ALIKE = 0.75, 0.4
_NAMES_ALIKE = 0.55  # one name has many spellings, such as Caitlin and Katelyn
_FEW_LETTERS = 3  # which resemble too many words
_HEARD = 0.2  # the least probability of a term in Whisper's text
_TERM = "<term>"
_REACH_S = 0.5  # by which the two models' times for a word may differ


def suspects(sentence: Segment, terms: Terms) -> list[str] | None:
    """The terms that some of its words resemble. None if it needs no second opinion at all."""
    texts, language = [word.text for word in sentence.words], sentence.language or "en"
    spans = [each[:2] for each in terms.rewrites(texts, language)]
    spans += [(a, b) for a, b, term in terms.find(texts) if term in "".join(texts[a:b])]
    settled = {at for span in spans for at in range(*span)}
    runs = {
        bare("".join(texts[start:stop]))
        for start, stop in _runs(0, len(texts))
        if settled.isdisjoint(range(start, stop))
    }
    others = {at: word for at, word in enumerate(sentence.words) if at not in settled}
    names = [bare(word.text) for at, word in others.items() if at and _is_name(word)]
    alike = [
        term
        for sound, term in terms.by_sound.items()
        if _resembles(sound, runs, _ALIKE) or _resembles(sound, names, _NAMES_ALIKE)
    ]
    is_doubtful = any(_is_doubtful(word, language) for word in others.values())
    return alike if alike or is_doubtful else None


def with_terms(own: Sequence[Segment], other: Sequence[Segment], terms: Terms) -> list[Segment]:
    """Parakeet's `own` sentences, with the terms that Whisper heard. Times are on one clock."""
    ours, theirs = ([word for s in side for word in s.words] for side in (own, other))
    our_keys, keys = ([bare(word.text) for word in side] for side in (ours, theirs))
    found = list(terms.find([word.text for word in theirs]))
    # Each term counts as one word, which equals none of ours.
    for first, last, term in reversed(found):
        probability = min(word.probability for word in theirs[first:last])
        theirs[first:last] = [Word(term, theirs[first].start, theirs[last - 1].end, probability)]
        keys[first:last] = [_TERM]
    rewrites, language = [], own[0].language or "en"
    blocks = difflib.SequenceMatcher(None, our_keys, keys, autojunk=False).get_opcodes()
    for _, start, stop, first, last in (block for block in blocks if block[0] == "replace"):
        places = [at for at in range(first, last) if keys[at] == _TERM]
        for at in places:
            if span := _misheard(ours, start, stop, theirs[at], last - first == 1, language):
                # Our words may have swallowed a neighbour, as "kitten" does in "LiveKit and".
                said = f" {theirs[at].text}"
                if span[0] == start and at > first and keys[at - 1] != _TERM:
                    said = theirs[at - 1].text + said
                if span[1] == stop and at == places[-1] < last - 1:
                    said += theirs[at + 1].text.rstrip(".,;:?!")
                texts = [word.text for word in ours[slice(*span)]]
                rewrites.append(Rewrite(*span, in_place_of(texts, said.strip()), is_one_word=False))
                start = span[1]
    return rewritten(own, rewrites)


def _misheard(
    ours: Sequence[Word], start: int, stop: int, term: Word, is_alone: bool, language: str
) -> tuple[int, int] | None:
    """Which of these words stand for the term. With `is_alone`, Whisper has nothing else there.

    A hint can make Whisper write a term that nobody said. So Parakeet's words must resemble it, or
    be doubtful.
    """

    def likeness(span: tuple[int, int]) -> float:
        letters = bare("".join(word.text for word in ours[slice(*span)]))
        return difflib.SequenceMatcher(None, letters, bare(as_said(term.text))).ratio()

    near = [
        (first, last)
        for first, last in _runs(start, stop)
        if ours[first].start < term.end + _REACH_S and term.start < ours[last - 1].end + _REACH_S
    ]
    if not near or term.probability < _HEARD:
        return None
    span = max(near, key=likeness)
    rest = [*ours[start : span[0]], *ours[span[1] : stop]]
    # Whisper now and then leaves out a small word, which is then no part of the term.
    takes_rest = likeness(span) < _ALIKE or not any(
        is_everyday(word.text, language) for word in rest
    )
    if is_whole := is_alone and takes_rest and len(rest) < _MOST_WORDS - 1:
        span = (start, stop)
    least = min(word.probability for word in ours[slice(*span)])
    if is_whole and least < _DOUBTFUL:
        return span
    return span if likeness(span) >= (_ALIKE if least >= _SURE else _SOMEWHAT_ALIKE) else None


def _is_doubtful(word: Word, language: str) -> bool:
    """An everyday word, such as "a" or "the", is often unsure and seldom hides a term."""
    return word.probability < _DOUBTFUL and (_is_name(word) or not is_everyday(word.text, language))


def _is_name(word: Word) -> bool:
    return word.text[1:2].isupper()


def _resembles(sound: str, others: Iterable[str], likeness: float) -> bool:
    least = likeness if len(sound) > _FEW_LETTERS else 1
    return bool(difflib.get_close_matches(sound, others, 1, least))


def _runs(start: int, stop: int) -> Iterator[tuple[int, int]]:
    for first in range(start, stop):
        yield from ((first, last) for last in range(first + 1, min(stop, first + _MOST_WORDS) + 1))
