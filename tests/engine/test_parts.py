"""The Whisper engine's pure pieces."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful.engines.networks.whisper.fold import plan_fold
from earful.engines.whisper.search.alignment import cheapest_path_starts, with_words
from earful.transcript import Segment, Token


@given(st.integers(0, 480_000), st.lists(st.integers(0, 1499), max_size=9))
def test_a_fold_stands_for_every_position_once(sample_count, anchors):
    fold = plan_fold(sample_count, enabled=True, anchors=anchors)
    assert set(anchors) <= set(fold.positions[fold.log_weights == 0])
    assert np.rint(np.exp(fold.log_weights)).sum() == 1500
    assert (np.diff(fold.positions) > 0).all()
    assert list(fold.positions[: fold.audio_positions]) == list(range(fold.audio_positions))
    assert len(fold.positions) <= fold.audio_positions + 145 + 2 * len(anchors)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=20), st.integers(0, 99))
def test_time_warping_recovers_a_planted_path(lengths, seed):
    starts = np.cumsum([0, *lengths])
    costs = np.random.default_rng(seed).uniform(0.5, 1, (len(lengths), starts[-1]))
    for row in range(len(lengths)):
        costs[row, starts[row] : starts[row + 1]] = -1
    assert cheapest_path_starts(costs) == list(starts[:-1])


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (
            ' He| said|,| "|well|-|known|"| at| 3|.|5|%|.',
            [" He", " said,", ' "well-known"', " at", " 3.5%."],
        ),
        (" don|'t| go| -| now", [" don't", " go", " - now"]),
        ("会议|「|は|」|。| OK", ["会议", "「は」。", " OK"]),
    ],
)
def test_words_keep_their_punctuation(pieces, expected):
    assert split([piece.encode() for piece in pieces.split("|")]) == expected


@given(st.text("会议語は、。 aé🙂", min_size=1).filter(str.strip), st.randoms())
def test_no_character_is_split_between_words(text, random):
    data = text.encode()
    cuts = sorted({0, len(data), *(random.randrange(len(data)) for _ in text)})
    assert "".join(split([data[a:b] for a, b in itertools.pairwise(cuts)])) == text


def split(pieces):
    tokens = tuple(Token(0, piece, 0.0) for piece in pieces)
    segment = Segment(b"".join(pieces).decode(), 0, 1, tokens)
    return [word.text for word in with_words(segment, range(len(tokens) + 1), ()).words]
