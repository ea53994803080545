"""Numbers in sentences, our own and those of real speech."""

import pytest

from earful.text.numbers.written import Rewrite, open_tail, rewrites
from earful.text.words import split_words
from harness import corpus, numerals
from harness.numerals import written
from tests.text.number_cases import CASES


@pytest.mark.parametrize("language", CASES)
def test_sentences(language):
    assert [(spoken, written(spoken, language)) for spoken, _ in CASES[language]] == CASES[language]


def test_a_rewrite_keeps_the_space_and_punctuation_around_it():
    words = split_words('It made "three point five million dollars," she said.')
    assert rewrites(words, "en") == [Rewrite(2, 7, ' "$3.5 million,"')]


def test_other_languages_are_left_alone():
    words = split_words("dwadzieścia twenty five")
    assert (rewrites(words, "pl"), open_tail(words, "pl")) == ([], 0)
    assert (rewrites([], "en"), open_tail([], "en")) == ([], 0)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("we walked home", 0),
        ("we made twenty", 1),
        ("we made twenty dollars and", 3),
        ("we made twenty dollars.", 0),
        ("twenty guests came", 0),
        ("we dialled four one five.", 3),
        ("we thanked mister", 1),
        ("we chose march", 1),
    ],
)
def test_open_tail(text, count):
    assert open_tail(split_words(text), "en") == count


def test_earnings_calls(real_speech):
    spoken, wanted = zip(*numerals.sentence_pairs(), strict=True)
    texts = [written(sentence) for sentence in spoken]
    assert numerals.percent_right(wanted, texts) >= 97
    assert [pair for pair in zip(wanted, texts, strict=True) if numerals.value_changed(*pair)] == []


@pytest.mark.parametrize("name", ["clips", "chapters", "languages", "spontaneous"])
def test_real_prose_gains_no_word_errors(real_speech, name):
    clips = real_speech(name)
    texts = [written(clip.text.lower(), clip.language) for clip in clips]
    assert corpus.clips_error_rate(clips, texts) == 0


def test_the_scorers_see_a_wrong_numeral():
    assert numerals.numerals_right("Call 415-555-0198 for $1,500.", "Call 4155550198 for $1500.")
    assert not numerals.numerals_right("at 2:30", "at 230")
    assert numerals.value_changed("It is 25.", "It is 20, 5.")
    assert not numerals.value_changed("It is five.", "It is 5.")
