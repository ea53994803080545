"""Parakeet's features, network and search against `transformers`, with small random weights."""

import numpy as np
import pytest

from harness import spoken
from harness.models.parakeet_oracle import Oracle, Ours
from tests.parakeet.checkpoints import save_random_parakeet


def clips():
    """The longest window, odd lengths at each halving, and a window of a single frame."""
    long = np.resize(spoken.in_a_row(spoken.SENTENCES), 30 * 16000)
    return [long, long[:41_133], long[5000:46_919], long[9000:9900]]


@pytest.fixture(scope="module", params=["v3", "older"])
def case(request, tmp_path_factory):
    folder = save_random_parakeet(tmp_path_factory.mktemp("parakeet"), request.param == "older")
    return folder, list(map(Oracle(folder).run, clips()))


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("engine", ["auto", "torch"])
def test_float32_gives_the_same_frames_tokens_and_times(case, engine):
    folder, expected = case
    found = Ours(folder, precision="float32", engine=engine, gpu="none").run(*clips())
    for (frames, tokens), (their_frames, their_tokens) in zip(found, expected, strict=True):
        assert relative_error(frames, their_frames) < 1e-3
        assert tokens == their_tokens
    assert len({token for token, _ in expected[0][1]}) > 10  # so the comparison means something


def test_int8_is_close(case):
    folder, expected = case
    for (frames, _), (theirs, _) in zip(
        Ours(folder, gpu="none").run(*clips()), expected, strict=True
    ):
        assert relative_error(frames, theirs) < 0.08
