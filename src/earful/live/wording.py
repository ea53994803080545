"""Fits a draft's words to the text that is out already, and to the speech that may follow."""

import itertools
import math
import re
from collections.abc import Sequence

from earful.live.endings import digits_in, is_inside_number, is_left_open
from earful.text.numbers import written as numerals
from earful.text.rewriting import Rewrite, rewritten, words_in
from earful.text.sentences import ends_sentence
from earful.transcript import Segment


def fitted(said: Sequence[Segment], before: Sequence[Segment], tidies: bool) -> list[Segment]:
    """Each segment is one word. Those `before` are of the speech just before.

    `tidies` is the writer's: the model spells numbers out, and may open without a capital.
    """
    said = list(said)
    opens_sentence = ends_sentence(before[-1].text, "", before[-1].language) if before else tidies
    if said and before and tidies:
        said = rewritten(said, _first_number(said, before))
    if said and opens_sentence and said[0].text.islower():
        capital = re.sub(r"\w", lambda letter: letter[0].upper(), said[0].text, count=1)
        said = rewritten(said, [Rewrite(0, 1, capital)])
    if said and said[-1].text.endswith(".") and is_left_open([*before, *said]):
        said = rewritten(said, [Rewrite(len(said) - 1, len(said), said[-1].text.rstrip("."))])
    return said


def open_from_s(said: Sequence[Segment], tidies: bool) -> float:
    """Words from this time on may be written otherwise when more follow."""
    count = said and tidies and numerals.open_tail(words_in(said), said[-1].language or "en")
    return said[-count].start if count else math.inf


def _first_number(said: Sequence[Segment], before: Sequence[Segment]) -> list[Rewrite]:
    """Earlier words can make digits of words that would stay as they are alone."""
    run = list(itertools.takewhile(bool, map(digits_in, said)))
    is_spelt = any(word.text.strip()[:1].isalpha() for word in said[: len(run)])
    if is_spelt and is_inside_number(before) and len(run) >= min(2, len(said)):
        mark = re.sub(r".*\w", "", said[len(run) - 1].text)
        return [Rewrite(0, len(run), f" {''.join(run)}{mark}")]
    count, words = len(words_in(before)), words_in([*before, *said])
    found = numerals.rewrites(words, said[0].language or "en")  # as after "my zip code is"
    return [Rewrite(0, each.stop - count, each.text) for each in found if each.start == count]
