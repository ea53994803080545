"""The look ahead at close calls, on a toy model whose row remembers only what it was fed."""

import math
import random

import pytest

from earful.engines.whisper.runtime import Candidates
from earful.engines.whisper.search.hypotheses import Search
from earful.engines.whisper.search.rules import Rules
from earful.models.whisper.vocabulary import Vocabulary, standard_controls

A, B, C, CAPITAL_A, COMMA = range(5)
VOCABULARY = Vocabulary(
    [b" a", b" b", b" c", b" A", b",", *[b" "] * 50_252], standard_controls(51_865), 51_865, True
)
END = VOCABULARY.end


def searched(odds_after):
    """The result, what the row holds at the end, and the number of steps."""
    search = Search(Rules(VOCABULARY, False), [VOCABULARY.start], 0, 12)
    steps, row, answers, count = search.looking_ahead(0), [], None, 0
    try:
        while True:
            (feed,) = steps.send(answers)
            assert feed.position <= len(row)
            row[feed.position :] = feed.tokens
            odds = odds_after(tuple(row[1:]))
            tokens = sorted(odds, key=odds.get, reverse=True)[: feed.choice.count]
            answers, count = [Candidates(tokens, [math.log(odds[t]) for t in tokens])], count + 1
    except StopIteration as done:
        return done.value, tuple(row[1:]), count


UNSURE = {C: 0.3, END: 0.01}


@pytest.mark.parametrize(
    ("first", "after_other", "expected"),
    [
        ({A: 0.5, B: 0.4}, {C: 0.9}, (B, C, C, C)),
        ({A: 0.5, B: 0.4}, {C: 0.3}, (A, C, C, C)),
        ({A: 0.5, B: 0.4}, {END: 0.9}, (A, C, C, C)),  # which would lose words
        ({A: 0.5, B: 0.18}, {C: 1.0}, (A, C, C, C)),  # not close
        ({A: 0.04, B: 0.03}, {C: 0.9}, (A, C, C, C)),  # mere guesses
        ({A: 0.5, CAPITAL_A: 0.4}, {C: 0.9}, (A, C, C, C)),
        ({A: 0.5, COMMA: 0.4}, {C: 0.9}, (A, C, C, C)),
    ],
)
def test_the_tokens_after_a_close_call_decide_it(first, after_other, expected):
    def odds_after(said):
        if len(said) < 2:
            return (UNSURE if said == (A,) else after_other) if said else first
        return {C if len(said) < 4 else END: 1.0}

    assert searched(odds_after)[0].tokens == expected


def test_sure_text_takes_no_extra_step():
    found, _, steps = searched(lambda said: {A if len(said) < 5 else END: 0.9, B: 0.1})
    assert (found.tokens, steps) == ((A,) * 5, 6)


def test_scores_and_the_row_belong_to_the_text_that_won():
    for seed in range(200):

        def odds_after(said, seed=seed):
            dice = random.Random(f"{seed} {said}")
            weights = {token: dice.random() ** 2 for token in (A, B, C, END)}
            weights[END] *= len(said) / 6 + 0.001
            return {token: weight / sum(weights.values()) for token, weight in weights.items()}

        found, held, _ = searched(odds_after)
        tokens = found.tokens
        expected = [math.log(odds_after(tokens[:at])[token]) for at, token in enumerate(tokens)]
        assert list(found.logprobs) == expected
        assert held[: len(tokens[:-1])] == tokens[:-1]
