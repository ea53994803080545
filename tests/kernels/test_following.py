"""A transducer's operations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful.kernels.following import single_round_follower
from earful.kernels.interface import Linear, Start, Transducer
from earful.kernels.native.program import Buffer
from tests.kernels.conftest import assert_like_numpy, few_examples

SEEDS = st.integers(0, 1 << 30)
TOKENS, BLANK, DURATIONS, WIDTH = 5, 2, (0, 1, 4), 21


@few_examples
@given(SEEDS, st.integers(1, 40), st.integers(1, 70))
def test_lstm_and_rectify(supplier, seed, rows, width):
    def compute(own, noise):
        sums, cells = own.send(4 * noise(rows, 4 * width)), own.send(noise(rows, width))
        return [*own.lstm(sums, cells), own.rectify(cells)]

    assert_like_numpy(supplier, compute, seed)


def random_transducer(own, noise, embedding_type):
    gates, joint = (
        own.prepare(Linear(noise(outputs, WIDTH)))
        for outputs in (4 * WIDTH, TOKENS + len(DURATIONS))
    )
    mixer = own.prepare(Linear(noise(WIDTH, WIDTH) / 4))

    def one_round(tokens, frames, states):
        sums = own.linear(own.linear(states[0], mixer, residual=tokens), gates)
        hidden, cells = own.lstm(sums, states[1])
        return own.linear(own.linear(hidden, mixer, residual=frames), joint), [hidden, cells]

    embedding = Buffer(noise(TOKENS, WIDTH).astype(embedding_type))
    return Transducer(one_round, embedding, TOKENS, BLANK, DURATIONS)


@pytest.mark.parametrize("embedding_type", [np.float16, np.float32])
@pytest.mark.parametrize("lengths", [[1], [60], [9, 40, 25]])
def test_running_ahead_gives_the_steps_of_one_round_after_another(native, lengths, embedding_type):
    random = np.random.default_rng(len(lengths))

    def noise(*shape):
        return random.standard_normal(shape, np.float32)

    network = random_transducer(native, noise, embedding_type)
    starts = [Start(noise(length, WIDTH), 1, noise(2, WIDTH)) for length in lengths]
    follow, follow_once = native.new_follower(network), single_round_follower(native, network)
    paths = follow(starts, most_rounds=12)
    follow([start._replace(token=3) for start in starts], 5)  # this must not write over them
    assert follow(starts, 12)[0].choices == paths[0].choices
    assert 1 <= len(paths[0].choices) <= 12
    assert min(lengths) == 1 or len(paths[0].choices) > 2
    for start, path in zip(starts, paths, strict=True):
        for (token, logprob, duration), logits, states in zip(*path, strict=True):
            (expected,) = follow_once([start], 1)
            assert expected.choices == [(token, pytest.approx(logprob, abs=1e-4), duration)]
            np.testing.assert_array_equal(logits, expected.logits[0])
            if token == BLANK:
                start = start._replace(frames=start.frames[max(1, duration) :])
            else:
                start = Start(start.frames[duration:], token, states)
    with pytest.raises(IndexError, match="out of range"):
        follow([starts[0]._replace(token=TOKENS)], 1)
