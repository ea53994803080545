"""Whisper's guards, each against a table of cases."""

import pytest

from earful import Options
from earful.engines.whisper.search import guards
from earful.engines.whisper.search.guards import Hearing


@pytest.mark.parametrize(
    ("hearing", "logprobs", "loops", "expected"),
    [
        (Hearing(0.95, 0.01, 0.99, True), [-0.2] * 20, False, False),  # clear speech
        (Hearing(0.95, 0.01, 0.99, True), [-1.5] * 20, False, False),  # hard speech
        (Hearing(0.95, 0.9, 0.5, True), [-0.2] * 20, False, False),  # sure of its words
        (Hearing(0.95, 0.9, 0.5, True), [-1.5] * 20, False, True),
        (Hearing(0.95, 0.9, 0.5, True), [-0.2] * 20, True, True),
        (Hearing(0.6, 0.05, 0.9, True), [-0.3] * 20, False, False),  # faint, but understood
        (Hearing(0.6, 0.5, 0.3, True), [-0.8] * 20, False, True),  # music
        (Hearing(0.0, 0.0, 0.4, False), [-1.0, -0.01, -0.01], False, True),  # "Thank you."
        (Hearing(0.0, 0.0, 0.9, False), [-0.1, -0.01, -0.01], False, False),
    ],
)
def test_invented_text(hearing, logprobs, loops, expected):
    mean = sum(logprobs) / len(logprobs)
    assert guards.is_not_speech(hearing, mean, logprobs, loops, Options()) == expected


@pytest.mark.parametrize(
    ("attended_s", "expected"),
    [([1, 2, 3, 4, 8, 9], False), ([1, 2, 3, 4], False), ([1, 2], True), ([8, 9], True)],
)
def test_speech_that_no_token_attends_to(attended_s, expected):
    assert guards.passes_over_speech([(1, 4), (8, 9)], attended_s, 10) == expected


@pytest.mark.parametrize(
    ("avg_logprob", "probabilities", "expected"),
    [(-0.8, (0.4, 0.4), -0.8), (-0.1, (0.4, 0.4), None), (-0.8, (0.9, 0.05), None)],
)
def test_when_a_second_language_gets_a_try(avg_logprob, probabilities, expected):
    assert guards.score_for_rival_to_beat(avg_logprob, *probabilities) == expected


@pytest.mark.parametrize(
    ("said", "expected"),
    [([1, 2, 3, *[7, 8, 9] * 11], 29), ([1, 2, 3, *[7, 8] * 6], 0), (list(range(20)) * 3, 0)],
)
def test_a_loop_is_noticed_early_and_ordinary_repetition_is_not(said, expected):
    assert guards.looping_tail(said) == expected


@pytest.mark.parametrize(
    ("text", "tokens", "entropy_threshold", "expected"),
    [
        ("The train leaves at nine.", range(40), 2.4, False),
        ("and then, " * 20, range(40), 0, True),
        ("The train leaves at nine.", [1, 2] * 20, 2.4, True),
        ("The train leaves at nine.", [1, 2] * 10, 2.4, False),
    ],
)
def test_repetitive_text(text, tokens, entropy_threshold, expected):
    options = Options(entropy_threshold=entropy_threshold)
    assert guards.is_repetitive(text, list(tokens), options) == expected


@pytest.mark.parametrize(
    ("texts", "expected"),
    [([" Yes.", " No.", " Yes."], 3), ([" Well.", *[" I went to the shop."] * 9], 2)],
)
def test_segments_are_kept_up_to_the_first_repeat(texts, expected):
    assert guards.count_before_repetition(texts, 2.4) == expected
