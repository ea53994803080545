import random

import pytest

from earful.text.seams import joined_at_seam
from earful.transcript import Segment, Word, text_of


@pytest.mark.parametrize("seed", range(60))
def test_each_word_comes_once_whatever_happens_at_the_edges(seed):
    """Few different words, so that real repeats abound. Each side garbles the word that is cut."""
    dice = random.Random(seed)
    texts = [f" {dice.choice(['very', 'glad', 'British', 'and', 'so'])}" for _ in range(30)]

    def heard(start, stop, garbled):
        words = []
        for at in range(start, stop):
            start_s = 0.35 * at + dice.uniform(0, 0.1)
            words.append(Word(" uh" if at == garbled else texts[at], start_s, start_s + 0.25, 1))
        return [
            Segment("".join(w.text for w in words), words[0].start, words[-1].end, (), tuple(words))
        ]

    cut = dice.randint(3, 18)
    joined = joined_at_seam(heard(0, cut + 8, cut + 7), heard(cut, 30, cut))
    assert text_of(joined) == "".join(texts)
    edges_s = [edge for segment in joined for w in segment.words for edge in (w.start, w.end)]
    assert edges_s == sorted(edges_s)
