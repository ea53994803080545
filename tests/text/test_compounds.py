"""Words that a model has run together."""

import pytest

from earful.text.writing import Writer
from earful.transcript import Segment, Token, Word


def written(head, tail, logprob, language="en", tidies=True):
    pieces = [(" the", 0), (f" {head}", 0), (tail[:2], logprob), (tail[2:], 0), (".", 0)]
    tokens = tuple(Token(0, piece.encode(), own) for piece, own in pieces)
    words = Word(" the", 0, 1, 1), Word(f" {head}{tail}.", 1, 2, 0.8)
    spoken = Segment("".join(w.text for w in words), 0, 2, tokens, words, language)
    (segment,) = Writer(tidies=tidies).written([spoken])
    return segment.words[1:]


@pytest.mark.parametrize(("head", "tail"), [("stage", "box"), ("garden", "wall"), ("tea", "table")])
def test_two_common_words_with_an_unsure_joint_are_parted_and_share_the_time(head, tail):
    first, second = written(head, tail, -0.7)
    assert (first.text, second.text) == (f" {head}", f" {tail}.")
    assert first.start == 1 < first.end == second.start < second.end == 2


@pytest.mark.parametrize(
    ("head", "tail", "logprob", "settings"),
    [
        ("work", "house", -0.2, {}),  # the model is sure enough
        ("bed", "room", -2, {}),  # a usual word
        ("Main", "hall", -2, {}),  # a name
        ("seek", "eth", -2, {}),  # a part is no common word
        ("water", "sport", -2, {"language": "nl"}),
        ("stage", "box", -2, {"tidies": False}),
    ],
)
def test_other_words_stay_whole(head, tail, logprob, settings):
    assert [word.text for word in written(head, tail, logprob, **settings)] == [f" {head}{tail}."]
