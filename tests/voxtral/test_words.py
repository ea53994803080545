"""Realtime's words and their times, from tokens as the real model writes them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful.engines.sentences import in_sentences
from earful.engines.voxtral.timing import delay_for
from earful.engines.voxtral.words import timed_words
from earful.transcript import Token
from earful.window import Window


def written(pieces_by_position):
    count = max(pieces_by_position) + 1
    return [Token(0, pieces_by_position.get(at, b""), -0.1) for at in range(count)]


def window(seconds, *speech):
    return Window(np.zeros(16000 * seconds, np.float32), speech=speech)


def test_a_word_ends_before_its_first_token_and_starts_after_the_word_or_pause_before():
    tokens = written({10: b"Good", 15: b" morn", 16: b"ing", 17: b".", 45: b" Yes", 60: b" sir"})
    found = timed_words(window(4, (0.4, 1.3), (3.2, 4.0)), tokens)
    assert [(word.text, word.start, word.end) for word, _ in found] == [
        (" Good", 0.4, 0.8), (" morning.", 0.8, 1.2), (" Yes", 3.2, 3.6), (" sir", 3.6, 4.0),
    ]  # fmt: skip


def test_speech_that_got_no_words_is_a_gap():
    own = window(9, (0.0, 9.0))
    result = in_sentences(own, timed_words(own, written({6: b" One", 110: b" two"})))
    assert [segment.text for segment in result.segments] == [" One", " two"]
    assert result.gaps == ((0.48, pytest.approx(8.16)),)


def test_a_character_may_span_tokens():
    data = "你好。".encode()
    tokens = written({3: data[:2], 4: data[2:3], 8: data[3:6], 9: data[6:], 12: b"OK"})
    found = timed_words(window(2), tokens)
    assert [(word.text, word.end) for word, _ in found] == [
        ("你", 0.24),
        ("好。", 0.64),
        ("OK", 0.96),
    ]


@given(st.text("ab 你é.1", max_size=20), st.lists(st.integers(0, 3), min_size=60, max_size=60))
def test_no_text_is_lost_and_times_are_in_order(text, lengths):
    data, edges = text.encode(), np.cumsum([0, *lengths]).tolist()
    tokens = [Token(0, data[a:b], 0.0) for a, b in zip(edges, [*edges[1:], None], strict=True)]
    words = [word for word, _ in timed_words(window(1, (0.1, 0.5)), tokens)]
    assert "".join(word.text for word in words).strip() == text.strip()
    times_s = [0, *(time_s for word in words for time_s in (word.start, word.end)), 1]
    assert times_s == sorted(times_s)


def test_a_delay_becomes_the_nearest_that_the_model_knows():
    wanted_ms = (None, 0, 80, 250, 1200, 1700, 2000, 10**9)
    assert [delay_for(ms) for ms in wanted_ms] == [6, 1, 1, 3, 15, 15, 30, 30]
