"""A stored result comes back as it was."""

import math

import pytest

from earful.jobs.records import dump_result, load_result
from earful.recognition.recognised import Recognised
from earful.speakers.turns import Voices, VoiceTurn
from earful.transcript import Segment, Skipped, Token, Transcript, Turn, Word

ODD_TEXT = " caf\xe9 \ud800 \0"
TOKENS = (Token(7, b"\xff\x00", -math.inf), Token(8, b"ab", -0.1), Token(9, b"", 0.0))
SEGMENT = Segment(ODD_TEXT, 0, 1.5, TOKENS, (Word(ODD_TEXT, 0.0, 1.5, 0.5),), "fr", "A")
SKIPPED = (Skipped(2.0, 3.0, "unclear"),)


@pytest.mark.parametrize(
    "result",
    [
        Recognised((SEGMENT,), "fr", {"fr": 1.0}, SKIPPED, is_doubtful=True),
        Transcript((SEGMENT,), 3.0, None, {}, (ODD_TEXT,), True, SKIPPED, (Turn(0.0, 1.0, "A"),)),
        Voices((VoiceTurn(0.0, 1.0, 1),), (None, "Ana")),
    ],
    ids=lambda result: type(result).__name__,
)
def test_a_result_survives_storage(result):
    assert load_result(type(result), dump_result(result)) == result
