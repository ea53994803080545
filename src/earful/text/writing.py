"""Writes trusted words as a reader wants them. Files and live turns both end here."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from earful.text.compounds import parted
from earful.text.fillers import has_fillers, is_surely_english, without_fillers
from earful.text.languages import Script
from earful.text.numbers import written as numerals
from earful.text.replacements import Replacer
from earful.text.rewriting import Rewrite, respellings, rewritten, words_in
from earful.text.terms import Terms
from earful.transcript import Segment, text_of

_HAN = re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+")


@dataclass(frozen=True)
class Writer:
    language: str | None = None  # if it was given
    script: Script | None = None
    tidies: bool = False  # for a model that writes speech down as it is spoken
    terms: Terms | None = None
    replacer: Replacer | None = None

    def written(self, segments: Iterable[Segment]) -> list[Segment]:
        """A name may be split between two segments, so each speaker's turn is read as a whole."""
        turns = itertools.groupby(segments, lambda segment: segment.speaker)
        return [segment for _, turn in turns for segment in self._turn(list(turn))]

    def _turn(self, spoken: Sequence[Segment]) -> list[Segment]:
        text = text_of(spoken) if self.tidies else ""  # only fillers need to know their context
        is_english = self.language == "en" or (has_fillers(text) and is_surely_english(text))
        turn = [own for segment in spoken for own in self._respelt(segment, is_english)]
        runs = itertools.groupby(turn, lambda segment: segment.language or self.language)
        turn = [
            own
            for code, run in runs
            for own in self._with_terms_and_numbers(list(run), code or "en")
        ]
        if self.replacer:
            words = words_in(turn)
            turn = rewritten(turn, respellings(words, self.replacer.applied(words)))
        return turn

    def _with_terms_and_numbers(self, run: list[Segment], language: str) -> list[Segment]:
        """A term keeps its words, as "Twenty One Pilots" does."""
        words = words_in(run)
        terms = list(self.terms.rewrites(words, language)) if self.terms else []
        taken = {at for term in terms for at in range(term.start, term.stop)}
        numbers = numerals.rewrites(words, language) if self.tidies else []
        free = [each for each in numbers if taken.isdisjoint(range(each.start, each.stop))]
        return rewritten(run, terms + free)

    def _respelt(self, segment: Segment, is_english: bool) -> list[Segment]:
        written = words = words_in([segment])
        if self.tidies and segment.language == "en":
            written = without_fillers(parted(words, segment.tokens), is_english)
        elif self.script and segment.language in ("zh", "yue"):
            # Whisper writes Chinese in either script, and even mixes the two.
            convert = _converter(self.script, segment.language)
            text = _HAN.sub(lambda run: convert(run[0]), "".join(words))
            edges = [0, *itertools.accumulate(map(len, words[:-1])), len(text)]
            written = [text[start:stop] for start, stop in itertools.pairwise(edges)]
        changes = (Rewrite(at, at + 1, written[at], False) for at in range(len(words)))
        return rewritten([segment], (each for each in changes if each.text != words[each.start]))


@functools.cache
def _converter(script: Script, language: str) -> Callable[[str], str]:
    import opencc

    traditional = "s2hk" if language == "yue" else "s2tw"  # as in Hong Kong, or in Taiwan
    return opencc.OpenCC("t2s" if script == "simplified" else traditional).convert
