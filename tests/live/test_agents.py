"""Pipecat's and LiveKit's own services, against a real server."""

import re

import numpy as np
import pytest

from harness import agents, spoken
from harness.audio import read_samples, silence
from tests import programs

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def installed():
    if not agents.PYTHON.exists():
        programs.skip_except_in_ci("`make test-slow` installs the voice agents' clients")


@pytest.mark.parametrize("voice", ["john", "ljspeech"])
def test_a_telephone_number_with_pauses_through_pipecat(auto_server, real_speech, voice):
    clip = next(c for c in real_speech("callers") if c.path.stem == f"phonepause-{voice}")
    samples = np.concatenate([silence(1), read_samples(clip.path)])
    finals = agents.call("pipecat_openai", auto_server, samples, until=r"(8|ight)\W*$")
    assert len(finals) == 3
    assert [re.sub(r"\W", "", text) for text in finals] == ["415", "555", "0198"]


@pytest.mark.parametrize(
    ("program", "settings"),
    [
        ("pipecat_openai", {"turn_detection": None}),  # it waits for the server
        ("livekit_openai", {"model": "gpt-realtime-whisper"}),  # it commits
    ],
)
def test_a_model_name_that_detects_no_turns_at_openai(server, program, settings):
    samples = np.concatenate([silence(1), spoken.in_a_row(["garden", "river"], 1.5)])
    finals = agents.call(program, server, samples, until="river", **settings)
    assert list(map(spoken.landmarks_in, finals)) == [["garden"], ["river"]]
