"""The operations of a Llama-style layer, in each supplier against numpy."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from earful.kernels.interface import CacheShape
from tests.kernels.conftest import assert_like_numpy, few_examples

SEEDS = st.integers(0, 1 << 30)


@few_examples
@given(SEEDS, st.integers(1, 70), st.integers(1, 3), st.sampled_from([2, 14, 64, 130]))
def test_rms_norm_rotate_and_swiglu(supplier, seed, rows, heads, head_width):
    def compute(own, noise):
        width = heads * head_width + seed % 5
        x = own.send(noise(rows, width) + 1)
        return [
            own.rms_norm(x, 0.5),
            own.rms_norm(x, 1e-5, own.send(noise(1, width))),
            own.rms_norm(x, 1e-5, own.send(noise(rows, width))),
            own.rotate(x, heads, own.send(noise(rows, head_width))),
            own.swiglu(own.send(noise(rows, 2 * width) * 40)),
        ]

    assert_like_numpy(supplier, compute, seed)


@few_examples
@example(0, 4, 70, 128)
@given(SEEDS, st.integers(1, 4), st.none() | st.integers(1, 150), st.sampled_from([7, 64, 65]))
def test_grouped_keys_and_a_sliding_window(supplier, seed, group, reach, head_width):
    def compute(own, noise):
        cache = own.new_cache(CacheShape(3, 200, 2, head_width, group=group, reach=reach))

        def extend(*runs):
            places = [(row, at) for row, positions in runs for at in positions]
            packed = own.send(noise(len(places), (group + 2) * 2 * head_width))
            return cache.extend(packed, own.places(*zip(*places, strict=True)))

        return [
            extend((2, range(170)), (0, range(3))),
            extend((0, range(3, 4)), (2, range(170, 200))),
            extend((2, range(141, 143))),  # going back
        ]

    assert_like_numpy(supplier, compute, seed, 0.03)


def test_shapes_that_do_not_fit_are_refused(native):
    x = native.send(np.ones((3, 8)))
    for call in (
        lambda: native.rms_norm(x, 1e-5, native.send(np.ones((2, 8)))),
        lambda: native.rotate(x, 3, native.send(np.ones((3, 4)))),
        lambda: native.rotate(x, 1, native.send(np.ones((3, 3)))),
        lambda: native.swiglu(native.send(np.ones((3, 7)))),
        lambda: native.new_cache(CacheShape(1, 8, 1, 8, reach=-1)),
    ):
        with pytest.raises(ValueError):
            call()
