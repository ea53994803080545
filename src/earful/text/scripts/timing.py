"""Gives a script's words the times of the recognised ones, and finds where the two differ."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rapidfuzz import fuzz

from earful.errors import OptionError, quoted
from earful.text.scripts.matching import Pair, matched
from earful.text.scripts.reading import ScriptWord, key, script_words
from earful.text.words import split_words
from earful.transcript import Segment, Skipped, Transcript, Unspoken, Word, clock

_LEAST_MATCHED_SHARE = 0.2  # of the shorter text
_PASSAGE_LETTERS = 12  # a smaller difference is more likely the model's mistake
_LETTERS_IN_DIGIT = 6  # when it is spelt out
_SIZES_APART = 2.5
_LEAST_LIKENESS = 50  # in percent, of a passage and the model's mishearing of it
_UNHEARD_WORD_S = 0.3
_PAUSE_S, _MAX_SEGMENT_WORDS = 2.0, 60
_NAMED_IN_WARNING = 5  # the warning also goes in a header, which must stay short


def aligned(transcript: Transcript, script: str) -> Transcript:
    """The transcript with the script's words in place of its own."""
    sources, heard = _heard_words(transcript)
    keys = [key(word.text) for word in heard]
    words = script_words(script, keys, transcript.language)
    own_keys = [key(word.text) for word in words]
    pairs = matched(own_keys, keys)
    if len(pairs) <= _LEAST_MATCHED_SHARE * min(len(words), len(heard)):
        raise OptionError(
            f"the script is not of this recording: {len(pairs)} of its {len(words)} words were "
            f"heard. It starts with {quoted(script.strip())}",
            "align",
        )
    _move_to_sentence_edges(pairs, words, own_keys, keys)
    timed: list[tuple[Word, Segment]] = []
    unspoken, unscripted = [], []
    for (i, j), (stop_i, stop_j) in itertools.pairwise(
        [(-1, -1), *pairs, (len(words), len(heard))]
    ):
        if i >= 0:
            timed.append((replace(heard[j], text=words[i].text), sources[j]))
        own, other = words[i + 1 : stop_i], heard[j + 1 : stop_j]
        ours, theirs = "".join(own_keys[i + 1 : stop_i]), "".join(keys[j + 1 : stop_j])
        sizes = _size(ours), _size(theirs)
        if own and other and max(sizes) <= max(_PASSAGE_LETTERS, _SIZES_APART * min(sizes)):
            spans, differs = _over_speech(own, other), _are_unlike(ours, theirs)
        else:
            start_s = heard[j].end if i >= 0 else 0.0
            end_s = heard[stop_j].start if stop_j < len(heard) else transcript.duration
            spans, differs = _beside_neighbours(words, i + 1, stop_i, start_s, end_s), True
        source = sources[min(j + 1, len(heard) - 1) if other else max(j, 0)]
        for word, span in zip(own, spans, strict=True):
            timed.append((Word(word.text, round(span[0], 3), round(span[1], 3), 0.0), source))
        if differs and sizes[0] >= _PASSAGE_LETTERS:
            text = "".join(word.text for word in own).strip()
            unspoken.append(Unspoken(timed[i + 1][0].start, timed[-1][0].end, own[0].line, text))
        if differs and sizes[1] >= _PASSAGE_LETTERS:
            unscripted.append(Skipped(other[0].start, other[-1].end, "not in the script"))
    return replace(
        transcript,
        segments=tuple(_segments(words, timed)),
        turns=() if words[-1].speaker else transcript.turns,  # which know only letters
        skipped=tuple(sorted([*transcript.skipped, *unscripted], key=lambda span: span.start)),
        unspoken=tuple(unspoken),
        warnings=(*transcript.warnings, *_warnings(unspoken, unscripted)),
    )


def _heard_words(transcript: Transcript) -> tuple[list[Segment], list[Word]]:
    """Divided as a script's are, each with its segment. A model's word may hold several."""
    sources, heard = [], []
    for segment in transcript.segments:
        for word in segment.words:
            texts = list(filter(key, split_words(word.text)))
            for text, span in zip(texts, _shared(texts, word.start, word.end), strict=True):
                heard.append(Word(text, round(span[0], 3), round(span[1], 3), word.probability))
                sources.append(segment)
    return sources, heard


def _move_to_sentence_edges(
    pairs: list[Pair], words: Sequence[ScriptWord], ours: Sequence[str], theirs: Sequence[str]
) -> None:
    """If a sentence that one text lacks starts like the next, either "The" matches as well."""
    for at in range(len(pairs) - 1):
        (i, j), (next_i, next_j) = pairs[at : at + 2]
        if not words[next_i].opens and words[next_i - 1].opens:
            if ours[next_i - 1] == theirs[next_j - 1]:
                pairs[at] = next_i - 1, next_j - 1
        elif not words[i + 1].opens and words[min(i + 2, len(words) - 1)].opens:
            pairs[at + 1] = (i + 1, j + 1) if ours[i + 1] == theirs[j + 1] else pairs[at + 1]


def _size(letters: str) -> int:
    return len(letters) + (_LETTERS_IN_DIGIT - 1) * sum(map(str.isdigit, letters))


def _are_unlike(ours: str, theirs: str) -> bool:
    if min(len(ours), len(theirs)) < _PASSAGE_LETTERS:  # such as a number, in digits and in words
        return False
    return fuzz.ratio(ours[:1000], theirs[:1000]) < _LEAST_LIKENESS


def _shared(texts: Sequence[str], start: float, end: float) -> list[tuple[float, float]]:
    edges = list(itertools.accumulate((_size(key(text)) for text in texts), initial=0))
    return list(itertools.pairwise(start + (end - start) * e / (edges[-1] or 1) for e in edges))


def _over_speech(own: Sequence[ScriptWord], heard: Sequence[Word]) -> list[tuple[float, float]]:
    """Shares out the time of the heard words, and not that of the pauses between them."""
    if len(own) == len(heard):
        return [(word.start, word.end) for word in heard]
    edges = list(itertools.accumulate((_size(key(word.text)) for word in heard), initial=0))

    def time_s(place: float, nudge: float) -> float:
        at = bisect.bisect(edges, place + nudge, 1, len(heard)) - 1
        share = (place - edges[at]) / (edges[at + 1] - edges[at])
        return heard[at].start + share * (heard[at].end - heard[at].start)

    places = _shared([word.text for word in own], 0, edges[-1])
    return [(time_s(first, 1e-6), time_s(last, -1e-6)) for first, last in places]


def _beside_neighbours(
    words: Sequence[ScriptWord], first: int, stop: int, start_s: float, end_s: float
) -> list[tuple[float, float]]:
    """Words that were not heard stay close to the rest of their sentence."""
    each_s = min(_UNHEARD_WORD_S, max(0.0, end_s - start_s) / max(1, stop - first))
    openings = (at for at in range(first, stop + 1) if stop < len(words) and words[at].opens)
    cut = next(openings, stop)
    starts_s = [
        start_s + (at - first) * each_s if at < cut else max(start_s, end_s - (stop - at) * each_s)
        for at in range(first, stop)
    ]
    return [(at_s, at_s + each_s) for at_s in starts_s]


def _segments(words: Sequence[ScriptWord], timed: list[tuple[Word, Segment]]) -> Iterator[Segment]:
    """A segment for each sentence. The script's speakers beat those that were heard."""
    speakers = [w.speaker or source.speaker for w, (_, source) in zip(words, timed, strict=True)]
    first = 0
    for stop in range(1, len(words) + 1):
        if (
            stop == len(words)
            or words[stop].opens
            or speakers[stop] != speakers[first]
            or timed[stop][0].start - timed[stop - 1][0].end >= _PAUSE_S
            or stop - first >= _MAX_SEGMENT_WORDS
        ):
            own = tuple(word for word, _ in timed[first:stop])
            yield replace(
                timed[first][1], text="".join(word.text for word in own), start=own[0].start,
                end=max(word.end for word in own), tokens=(), words=own, speaker=speakers[first],
            )  # fmt: skip
            first = stop


def _warnings(unspoken: Sequence[Unspoken], unscripted: Sequence[Skipped]) -> Iterator[str]:
    for what, places in (
        (
            "passages of the script were not heard",
            [f"line {p.line} {quoted(p.text, 30)}" for p in unspoken],
        ),
        (
            "the script lacks the speech at",
            [f"{clock(s.start)} to {clock(s.end)}" for s in unscripted],
        ),
    ):
        more = len(places) - _NAMED_IN_WARNING
        if places:
            yield f"{what}: {', '.join(places[:_NAMED_IN_WARNING])}" + f", and {more} more" * (
                more > 0
            )
