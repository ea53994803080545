"""The judgements that every engine shares, each against a table of cases."""

import pytest

from earful.engines import judgements
from earful.recognition import language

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
    ("speech_s", "probability", "expected"),
    [(0.4, 0.95, True), (0.1, 0.95, False), (1.0, 0.7, False), (3.0, 0.7, True), (0, 0, False)],
)
def test_what_sounded_like_speech(speech_s, probability, expected):
    assert judgements.sounded_like_speech(speech_s, probability) == expected


@pytest.mark.parametrize(
    ("vad", "peak", "expected"), [(False, 0.3, True), (False, 0.002, False), (True, 0.3, False)]
)
def test_without_the_detector_only_silence_goes_unlisted(vad, peak, expected):
    assert judgements.is_always_listed(vad, peak) == expected


@pytest.mark.parametrize(
    ("german", "english", "speech_s", "followed", "warned"),
    [
        (0.01, 0.97, 9, "en", "en"),
        (0.02, 0.6, 9, "en", None),
        (0.2, 0.7, 9, None, None),
        (0.9, 0.05, 9, None, None),
        (0.01, 0.6, 1, None, None),
        (0.01, 0.9, 1, "en", None),
    ],
)
def test_a_window_that_should_be_german(german, english, speech_s, followed, warned):
    probabilities = {"de": german, "en": english}
    assert judgements.other_language(probabilities, "de", speech_s) == followed
    assert language.contradicts(probabilities, "de", speech_s) == warned


@pytest.mark.parametrize(
    ("probabilities", "by_default", "if_expected"),
    [
        ({"es": 0.93, "en": 0.047, "pt": 0.001}, True, True),
        ({"en": 0.42, "ar": 0.27, "la": 0.05}, False, True),  # an accent
        ({"en": 0.85, "cy": 0.076, "zh": 0.002}, False, True),
        ({"de": 0.996, "en": 0.001, "nl": 0.001}, False, False),
        ({"en": 1.0}, False, False),
    ],
)
def test_signs_of_two_languages(probabilities, by_default, if_expected):
    assert language.may_mix_languages(probabilities, False) == by_default
    assert language.may_mix_languages(probabilities, True) == if_expected


def test_a_doubtful_phrase_lowers_the_bar_for_two_languages():
    assert language.has_doubtful_phrase([-0.1] * 50 + [-0.9] * 12)
    assert not language.has_doubtful_phrase([-0.1] * 25 + [-3, -3] + [-0.1] * 25)
    some_french, all_german = {"de": 0.96, "fr": 0.02, "en": 0.005}, {"de": 0.998, "es": 0.001}
    assert not language.may_mix_languages(some_french, False)
    assert language.may_mix_languages(some_french, False, is_doubtful=True)
    assert not language.may_mix_languages(all_german, False, is_doubtful=True)
    assert language.may_mix_languages(all_german, True, is_doubtful=True)
