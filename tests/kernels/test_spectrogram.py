"""The spectrogram, against numpy's Fourier transform."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful.engines.parakeet.features import MIN_SAMPLES, log_mel
from earful.kernels.reference import NumpyOperations
from harness import spoken
from tests.kernels.conftest import few_examples


def assert_like_numpy(operations, samples, mel_bins):
    expected = log_mel(NumpyOperations(), samples, mel_bins)
    np.testing.assert_allclose(log_mel(operations, samples, mel_bins), expected, atol=2e-3)


@few_examples
@given(st.integers(1000, 9000), st.sampled_from([5, 80, 128]), st.sampled_from([1e-3, 1.0]))
def test_noise_of_any_length_and_level(native, length, mel_bins, level):
    samples = level * np.random.default_rng(length).standard_normal(length, np.float32)
    assert_like_numpy(native, samples, mel_bins)


def test_speech_between_silences(native):
    assert_like_numpy(native, np.pad(spoken.samples("garden"), 4000).astype(np.float32), 128)


@pytest.mark.parametrize("length", [MIN_SAMPLES, 16_000])
def test_silence_gives_zeros(native, length):
    assert not log_mel(native, np.zeros(length, np.float32), 80).any()


def test_a_sample_that_is_not_a_number_is_not_hidden(native):
    samples = np.ones(2000, np.float32)
    samples[900] = np.nan
    assert np.isnan(log_mel(native, samples, 80)).all()
