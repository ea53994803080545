"""Pipecat's and LiveKit's own services, against a real server."""

import numpy as np
import pytest

from harness import agents, spoken
from harness.audio import silence
from tests import programs

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def installed():
    if not agents.PYTHON.exists():
        programs.skip_except_in_ci("`make test-slow` installs the voice agents' clients")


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
