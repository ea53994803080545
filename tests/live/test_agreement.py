import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful.live import agreement
from earful.text.words import split_words
from earful.transcript import Word


class Agreement(agreement.Agreement):
    """Takes and gives plain text."""

    def take_partial(self, text, open_count=1, is_sure=False):
        return text_of(super().take_partial(words_of(text), open_count, is_sure))

    def take_final(self, text, continues):
        return text_of(super().take_final(words_of(text), continues))


def words_of(text):
    return [Word(each, 0, 0, 1) for each in split_words(text)]


def text_of(words):
    return "".join(word.text for word in words)


def test_words_wait_for_a_second_decode_and_are_never_taken_back():
    agreement = Agreement()
    partials = [" The kid.", " The children play.", " The children played in.", " A child played"]
    assert list(map(agreement.take_partial, partials)) == ["", " The", " children", ""]
    assert agreement.take_final(" The children, played in it.", False) == " played in it."


def test_a_sure_decode_needs_no_second_but_keeps_its_open_words_back():
    assert Agreement().take_partial(" Call five five", 2, is_sure=True) == " Call"


def test_a_final_that_spells_a_word_otherwise_does_not_repeat_it():
    agreement = Agreement()
    for _ in range(2):
        agreement.take_partial(" It cost twenty pounds in")
    assert agreement.take_final(" It cost 20 pounds in all.", False) == " in all."


@pytest.mark.parametrize(
    ("shown", "new"),
    [
        (" The children played", " in the"),
        (" the kids plaid", " in the"),
        (" Well the children played in", " the"),
        (" The children played in the garden too", ""),
    ],
)
def test_a_guess_goes_on_from_the_words_already_shown(shown, new):
    agreement, whole = Agreement(), " The children played, in the garden."
    given = [agreement.take_partial(text) for text in (f"{shown} x", f"{shown} y", whole, whole)]
    assert given == ["", shown, "", new]


def test_text_without_spaces_is_agreed_by_character():
    agreement = Agreement()
    assert [agreement.take_partial(text) for text in ("今天的", "今天的会议")] == ["", "今天的"]


@given(st.data())
def test_with_a_faithful_decoder_each_word_is_given_once_wherever_windows_are_cut(data):
    words = [f" {word}" for word in data.draw(st.lists(st.sampled_from("abcdefg"), max_size=40))]
    agreement, given, start, heard = Agreement(), "", 0, 0
    while heard < len(words):
        heard = data.draw(st.integers(heard + 1, min(heard + 4, len(words))))
        given += agreement.take_partial("".join(words[start:heard]))
        if data.draw(st.integers(0, 3)) == 0:
            cut = data.draw(st.integers(start, heard))
            given += agreement.take_final("".join(words[start:cut]), True)
            start = cut
    assert given + agreement.take_final("".join(words[start:]), False) == "".join(words)
