"""The judgements that every engine shares, each against a table of cases."""

import pytest

from earful.engines import judgements

SPEECH = [(1.0, 4.0), (6.0, 9.0)]


@pytest.mark.parametrize(
    ("covered", "expected"),
    [
        ([(1, 4), (6, 9)], []),
        ([(1.4, 3.8), (6.3, 8.2)], []),  # loose edges
        ([(1, 4)], [(4, 10)]),
        ([(6, 9)], [(0, 6)]),
        ([(8.5, 9), (1, 2)], [(2, 8.5)]),
        ([], [(0, 10)]),
    ],
)
def test_which_speech_gave_no_text(covered, expected):
    assert list(judgements.uncovered(SPEECH, covered, 10)) == expected


@pytest.mark.parametrize(
    ("token_count", "speech_s", "expected"),
    [(3, 0, True), (12, 0, True), (3, 0.3, False), (13, 0, False), (0, 0, False)],
)
def test_a_short_phrase_needs_the_detector(token_count, speech_s, expected):
    assert judgements.is_invented(token_count, speech_s) == expected


@pytest.mark.parametrize(
    ("part_s", "window_s", "expected"), [(5, 30, True), (29.5, 30, True), (29.9, 30, False)]
)
def test_tries_get_shorter(part_s, window_s, expected):
    assert judgements.is_worth_another_try(part_s, window_s) == expected


@pytest.mark.parametrize(("window_s", "expected"), [(3.9, False), (4, True)])
def test_a_very_short_window_stays_whole(window_s, expected):
    assert judgements.can_be_halved(window_s) == expected


@pytest.mark.parametrize(
    ("speech_s", "probability", "expected"), [(0.5, 0.4, False), (0.5, 0.9, True), (5, 0.4, True)]
)
def test_what_fixes_the_language(speech_s, probability, expected):
    assert judgements.fixes_language(speech_s, probability) == expected


@pytest.mark.parametrize(("speech_s", "expected"), [(0.6, True), (2.5, False)])
def test_a_word_or_two_has_no_language_of_its_own(speech_s, expected):
    assert judgements.is_too_short_to_detect(speech_s) == expected
