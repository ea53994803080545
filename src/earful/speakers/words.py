"""Gives words to the speakers who said them, and splits segments where the speaker changes."""

import bisect
import itertools
import string
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from earful.formats.breaks import MID_PHRASE_COST, SENTENCE_END_COST, break_cost
from earful.speakers.turns import Voices, VoiceTurn
from earful.transcript import Segment, Turn, Word, divided

_REACH_S = 2.0  # turns further than this from the words are no candidates, unless all are
_SHORTEST_WORD_S = 0.1
# A word inside one speaker's turn scores 1 for them. A change of speaker costs next to nothing at
# a sentence's end, and about this in mid-phrase.
_MID_PHRASE_CHANGE_COST = 1.5
_SENTENCE_CHANGE_COST = 0.02
_FILLING_BONUS = 0.5  # for a word that fills a whole turn, as a "yes" over other speech does
_SHORTEST_PART_S = 0.4


class Labeller:
    """Unknown voices get their letters in the order in which their first words come."""

    def __init__(self, voices: Voices, reserved_names: Iterable[str] = ()) -> None:
        self._turns = voices.turns
        self._starts = [turn.start for turn in voices.turns]
        self._latest_ends = list(itertools.accumulate((turn.end for turn in voices.turns), max))
        self._labels = {speaker: name for speaker, name in enumerate(voices.names) if name}
        reserved = {*reserved_names, *voices.names, *voices.absent}
        self._letters = (each for each in letters() if each not in reserved)

    def labelled(self, segments: Sequence[Segment]) -> list[Segment]:
        """`segments` are one window's. One without word times stays whole."""
        units = [s.words or (Word(s.text, s.start, s.end, 0.0),) for s in segments]
        speakers = iter(self._speakers_of([word for own in units for word in own]))
        parts: list[Segment] = []
        for segment, words in zip(segments, units, strict=True):
            pairs = [(self._label(next(speakers)), word) for word in words]
            runs = [
                (label, [word for _, word in run])
                for label, run in itertools.groupby(pairs, lambda pair: pair[0])
            ]
            own = divided(segment, [run for _, run in runs]) if len(runs) > 1 else [segment]
            parts += [replace(p, speaker=label) for p, (label, _) in zip(own, runs, strict=True)]
        return parts

    def turns(self) -> tuple[Turn, ...]:
        """Call this last, since it gives letters to the voices that had no words."""
        return tuple(
            Turn(round(start, 3), round(end, 3), self._label(speaker))
            for start, end, speaker in self._turns
        )

    def changes_s(self, start_s: float, end_s: float) -> list[float]:
        """Where to cut this span so that each part has one speaker, or one at a time."""
        cuts_s: list[float] = []
        holder: VoiceTurn | None = None
        for turn in self._near(start_s, end_s):
            if turn.end <= start_s or turn.start >= end_s or (holder and turn.end <= holder.end):
                continue
            if holder and holder.speaker != turn.speaker:
                cut_s, last_s = (holder.end + turn.start) / 2, cuts_s[-1] if cuts_s else start_s
                if min(cut_s - last_s, end_s - cut_s) >= _SHORTEST_PART_S:
                    cuts_s.append(cut_s)
            holder = turn
        return cuts_s

    def _label(self, speaker: int) -> str:
        if speaker not in self._labels:
            self._labels[speaker] = next(self._letters)
        return self._labels[speaker]

    def _near(self, start_s: float, end_s: float) -> Sequence[VoiceTurn]:
        """The turns within reach, and one more on each side."""
        first = bisect.bisect(self._latest_ends, start_s - _REACH_S)
        return self._turns[max(0, first - 1) : bisect.bisect(self._starts, end_s + _REACH_S) + 1]

    def _speakers_of(self, words: Sequence[Word]) -> list[int]:
        """The best path through the speakers.

        Word times can be off by a word's length. So a word does not simply go to the turn that it
        overlaps most: a change is drawn to the nearest place at which the text breaks too.
        """
        turns = self._near(words[0].start, words[-1].end) if words else ()
        if not turns:
            return [0] * len(words)
        speakers = sorted({turn.speaker for turn in turns})
        fits = np.array(
            [[max(_fit(w, t) for t in turns if t.speaker == s) for s in speakers] for w in words]
        )
        totals, origins = fits[0], []
        for (before, word), fit in zip(itertools.pairwise(words), fits[1:], strict=True):
            changed = totals.max() - _change_cost(before, word)
            origins.append(np.where(totals >= changed, np.arange(len(speakers)), totals.argmax()))
            totals = np.maximum(totals, changed) + fit
        path = [int(totals.argmax())]
        for origin in reversed(origins):
            path.append(origin[path[-1]])
        return [speakers[index] for index in reversed(path)]


def _fit(word: Word, turn: VoiceTurn) -> float:
    """The share of the word that the turn covers, or a little below 0 by their distance."""
    length_s = max(word.end - word.start, _SHORTEST_WORD_S)
    overlap_s = min(word.start + length_s, turn.end) - max(word.start, turn.start)
    if overlap_s <= 0:
        return overlap_s / (1 - overlap_s) / 2
    return overlap_s / length_s + _FILLING_BONUS * overlap_s / (turn.end - turn.start)


def _change_cost(before: Word, after: Word) -> float:
    """A speaker changes most often where a subtitle would break best."""
    share = (break_cost(before, after) - SENTENCE_END_COST) / (MID_PHRASE_COST - SENTENCE_END_COST)
    return max(_SENTENCE_CHANGE_COST, share * _MID_PHRASE_CHANGE_COST)


def letters() -> Iterator[str]:
    """A to Z, then AA, AB and so on."""
    for length in itertools.count(1):
        yield from map("".join, itertools.product(string.ascii_uppercase, repeat=length))
