"""What a turn's words say about its end, and how they are joined and fitted. No model runs."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful import Options
from earful.audio.vad import FRAME_S, FRAME_SAMPLES
from earful.live import endings, wording
from earful.live.draft import Draft, LeadIn
from earful.live.frames import Excerpt, Frame
from earful.recognition.recognised import Recognised
from earful.text.words import split_words
from earful.transcript import Segment, Token, Word, text_of

WORD_S = 0.4


def said(text, first=0, probability=0.99, language="en"):
    """A segment for each word. The first is at that place among the stream's words."""
    token = Token(0, b".", math.log(probability))
    spans = (
        (each, at * WORD_S, (at + 1) * WORD_S) for at, each in enumerate(split_words(text), first)
    )
    return [Segment(*s, (token,), (Word(*s, probability),), language) for s in spans]


def wait_s(words):
    chance = endings.chance_of_end(words)
    return next(s for s in np.arange(0.2, 9, 0.1) if endings.end_confidence(chance, s) >= 0.7)


@pytest.mark.parametrize(
    "text",
    [
        " I would like to change my.",
        " I want, um.",
        " It is 415.",
        " Four one five, five five five.",
        " Send it to",
    ],
)
def test_the_wait_is_long_where_more_must_follow(text):
    assert 1.5 < wait_s(said(text)) < 3


@pytest.mark.parametrize(
    "text",
    [
        " Yes.",
        " What is it for?",
        " Take plan A.",
        " In 1984.",
        " It is 415-555-0198.",
        " It costs $250.",
    ],
)
def test_the_wait_is_short_after_a_sure_end_and_grows_with_doubt(text):
    assert wait_s(said(text)) < 0.3 < wait_s(said(text, probability=0.6)) < 1.3


def test_a_sure_full_stop_after_a_guessed_word_is_no_sure_end():
    *others, last = said(" It consists of a few elements.")
    guessed = Token(0, b" elements", math.log(0.2))
    assert wait_s([*others, replace(last, tokens=(guessed, *last.tokens))]) > 1.3


def test_only_a_listeners_sounds_are_a_backchannel():
    for text in (" Mm-hmm.", " Uh-huh.", " Hmm.", " Uh, mhm.", " Ahem.", ""):
        assert endings.is_backchannel(said(text)), text
    for text in (" Yes.", " No.", " Okay.", " Mom.", " Him.", " A ham.", " Mm, stop.", " M."):
        assert not endings.is_backchannel(said(text)), text


@pytest.mark.parametrize(
    ("before", "spoken", "expected"),
    [
        (" It is 415", " five five.", " 55"),
        (" Four one five, five five five", " zero one nine eight.", " 0198."),
        (" It is 415", " one moment.", " one moment."),
        (" I have 2.", " one is red.", " One is red."),
        (" My zip code is", " one two three four five.", " 12345"),
        ("", " I would like to change my.", " I would like to change my"),
    ],
)
def test_a_turn_goes_on_from_the_text_before_it(before, spoken, expected):
    assert text_of(wording.fitted(said(spoken, 9), said(before), tidies=True)) == expected


def test_words_that_may_become_a_number_are_not_stable():
    assert wording.open_from_s(said(" We counted twenty five"), tidies=True) == 2 * WORD_S


def take(draft, words, after_s=0.0, is_guess=True):
    """As from a decode of these words' audio, and of `after_s` more."""
    span = words[0].start, words[-1].end + after_s
    assert draft.take(Recognised(tuple(words)), span, 0, is_guess)


def frames_of(word_count):
    starts_s = np.arange(math.ceil(word_count * WORD_S / FRAME_S)) * FRAME_S
    return [Frame(start_s, np.ones(FRAME_SAMPLES, np.float32), 1.0, True) for start_s in starts_s]


def tail_of(draft, word_count, is_guess):
    frames = frames_of(word_count)
    return draft.frames_to_hear(frames, Excerpt(frames, Options()), 2, is_guess)


@pytest.mark.parametrize(("after_s", "ending"), [(0, "catch l"), (0.3, "cat")])
def test_of_two_decodes_the_surer_one_wins_except_where_its_audio_ended(after_s, ending):
    draft, later = Draft(LeadIn()), " x c d e f g a i j catch" + (" l" if not after_s else "")
    take(draft, said(" a b c d e f g her i j cat"), after_s)
    take(draft, said(later, 1, 0.7))
    assert text_of(draft.words) == f" a b c d e f g her i j {ending}"


def test_a_doubtful_word_is_heard_again_at_one_pause_with_the_speech_before_it():
    words = [*said(" a" * 30), *said(" b", 30, probability=0.6), *said(" c" * 15, 31)]
    take(draft := Draft(LeadIn()), words)
    assert tail_of(draft, 46, is_guess=True)[0].start_s > words[30].end
    start_s = tail_of(draft, 46, is_guess=False)[0].start_s
    assert 0 < start_s < words[30].start - 7
    take(draft, [word for word in words if word.start >= start_s], is_guess=False)
    assert tail_of(draft, 46, is_guess=False)[0].start_s > words[30].end


def test_a_word_astride_the_lead_in_is_not_sent_twice():
    whole = Segment(" 415-555", 0, 3, words=(Word(" 415-555", 0, 3, 1),))
    assert not Draft(LeadIn()).take(Recognised((whole,)), (0, 3), 1.5, is_guess=False)


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=45), st.data())
def test_tails_stay_short_and_a_faithful_decoder_gives_each_word_once(letters, data):
    words, draft, count = said("".join(f" {each}" for each in letters)), Draft(LeadIn()), 0
    while count < len(words):
        count = min(len(words), count + data.draw(st.integers(1, 3)))
        tail = tail_of(draft, count, is_guess=True)
        assert len(tail) * FRAME_S < 4.5
        take(draft, [word for word in words[:count] if word.start >= tail[0].start_s])
    assert draft.words == words
