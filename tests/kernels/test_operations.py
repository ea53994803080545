"""Each supplier of the operations against numpy, on odd shapes. test_oracle.py checks numpy."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from earful.kernels.interface import NO_ROW, CacheShape, Linear, MemoryShape, Pick, window_stops
from earful.kernels.native.paths import _exercise, runnable_paths
from earful.kernels.reference import NumpyOperations
from tests.kernels.conftest import assert_like_numpy, few_examples, in_process

SEEDS = st.integers(0, 1 << 30)
HEAD_WIDTHS = st.sampled_from([1, 7, 24, 64, 65, 256])


@few_examples
@example(0, (150, 700, 300), "gelu", True, True, False)
@example(0, (7, 16384, 5), None, False, False, False)
@given(
    seed=SEEDS,
    sizes=st.tuples(st.integers(1, 40), st.integers(2, 300), st.integers(1, 140)),
    activation=st.sampled_from([None, "gelu", "silu", "relu"]),
    has_norm=st.booleans(),
    has_residual=st.booleans(),
    is_exact=st.booleans(),
)
def test_linear(supplier, seed, sizes, activation, has_norm, has_residual, is_exact):
    rows, inputs, outputs = sizes

    def compute(own, noise):
        norm = (1 + noise(inputs) / 4, noise(inputs) / 4) if has_norm else None
        layer = Linear(noise(outputs, inputs) / inputs**0.5, noise(outputs), norm, is_exact)
        x, residual = own.send(noise(rows, inputs) + 0.5), own.send(noise(rows, outputs))
        return [own.linear(x, own.prepare(layer), activation, residual if has_residual else None)]

    assert_like_numpy(supplier, compute, seed, 1e-3 if is_exact else 0.06)


@few_examples
@example(0, 80, 12, 64, 768)
@given(SEEDS, st.integers(1, 20), st.integers(1, 5), st.integers(2, 140), st.integers(1, 140))
def test_layers_side_by_side(supplier, seed, rows, groups, inputs, outputs):
    def compute(own, noise):
        weight, bias = noise(groups, outputs, inputs) / inputs**0.5, noise(groups * outputs)
        x, residual = (own.send(noise(rows, groups * width)) for width in (inputs, outputs))
        return [
            own.linear(x, own.prepare(Linear(weight))),
            own.linear(x, own.prepare(Linear(weight, bias)), "relu", residual),
        ]

    assert_like_numpy(supplier, compute, seed, 0.06)


@few_examples
@given(SEEDS, st.integers(1, 9), st.integers(3, 300), st.integers(1, 3000))
def test_the_likely_logits_are_exact(native, seed, rows, inputs, outputs):
    def logits(own):
        random = np.random.default_rng(seed)
        weight = (random.standard_normal((outputs, inputs)) * 3 / inputs**0.5).astype(np.float16)
        x, norm, bias = (
            random.standard_normal((n, inputs), np.float32) for n in (rows, 2, outputs)
        )
        layer = Linear(weight.astype(np.float32), bias[:, 0], tuple(norm), gives_logits=True)
        return own.fetch([own.linear(own.send(x), own.prepare(layer))])[0]

    found, expected = logits(native), logits(NumpyOperations())
    is_likely = expected > expected.max(axis=1, keepdims=True) - 0.5
    np.testing.assert_allclose(found[is_likely], expected[is_likely], atol=1e-3)


def test_the_largest_products_do_not_overflow(native):
    """Each row equals some output's weights, so all of that output's products have one sign."""
    doubling = np.array([[1, 1], [1, -1]], np.float32)
    weight = np.tile(np.eye(128, dtype=np.float32), 4)  # spreading makes all its factors +1 or -1
    weight = np.vstack([weight, -weight, np.kron(doubling, np.ones((1, 256), np.float32))])
    (found,) = native.fetch([native.linear(native.send(weight), native.prepare(Linear(weight)))])
    np.testing.assert_allclose(found.diagonal(), np.square(weight).sum(axis=1), rtol=0.02)
    same = native.send(np.tile([[3.0], [-3.0]], (20, 3 * 64)))  # each query attends to its equals
    (mixed,) = native.fetch([native.attention(same, 1, native.send(np.zeros((1, 40))))])
    np.testing.assert_allclose(mixed, same.array[:, :64], rtol=0.01)


def test_a_few_huge_inputs_do_not_drown_the_rest(native):
    random = np.random.default_rng(0)
    x, weight = (random.standard_normal((rows, 512), np.float32) for rows in (8, 512))
    weight[:, 5] = 0
    x[:, 5] = 300
    (found,) = native.fetch([native.linear(native.send(x), native.prepare(Linear(weight)))])
    assert np.std(found - x @ weight.T) < 0.1 * np.std(x @ weight.T)


@few_examples
@example(0, [375, 1, 50], 2, 128, 0)
@given(
    seed=SEEDS,
    lengths=st.lists(st.integers(1, 70), min_size=1, max_size=3),
    heads=st.integers(1, 3),
    head_width=HEAD_WIDTHS,
    spare_reach=st.integers(0, 9),
)
def test_relative_attention(supplier, seed, lengths, heads, head_width, spare_reach):
    width, reach = heads * head_width, max(lengths) - 1 + spare_reach

    def compute(own, noise):
        packed, biases = own.send(noise(sum(lengths), 3 * width)), own.send(noise(2, width))
        distances = own.send(noise(heads * (2 * reach + 1), head_width))
        stops = own.table(window_stops(lengths))
        return [own.relative_attention(packed, heads, stops, biases, distances)]

    assert_like_numpy(supplier, compute, seed, 0.08)


@few_examples
@given(
    seed=SEEDS,
    sizes=st.tuples(st.integers(1, 70), st.integers(3, 70), st.integers(1, 9)),
    activation=st.sampled_from([None, "silu", "relu"]),
)
def test_normalise_gate_and_convolve(supplier, seed, sizes, activation):
    rows, width, taps = sizes
    indices = np.random.default_rng(seed).integers(NO_ROW, rows, (rows + 3, taps))

    def compute(own, noise):
        x = own.send(noise(rows, width) + 2)
        return [
            own.normalise(x, own.send(noise(2, width))),
            own.gate(own.send(noise(rows, 2 * width) * 40)),
            own.convolve(x, own.table(indices), own.send(noise(taps + 1, width)), activation),
        ]

    assert_like_numpy(supplier, compute, seed)


def test_a_convolution_or_a_distance_out_of_range_is_refused(native):
    x, three_wide = native.send(np.ones((2, 6))), native.send(np.ones((2, 3)))
    biases, distances = native.send(np.ones((2, 2))), native.send(np.ones((1, 2)))
    for stops in ([[2], [2]], [[0], [2]], [[1], [3]]):
        table = native.table(np.array(stops))
        with pytest.raises(IndexError, match="out of range"):
            native.fetch([native.relative_attention(x, 1, table, biases, distances)])
    with pytest.raises(ValueError, match="a tensor is"):
        native.normalise(x, three_wide)
    with pytest.raises(ValueError, match="a tensor is"):
        native.gate(three_wide)
    with pytest.raises(IndexError):
        native.fetch([native.convolve(x, native.table(np.array([[2]])), x)])


@few_examples
@example(0, 1, 1500, 1, 64)
@given(SEEDS, st.integers(1, 2), st.integers(1, 150), st.integers(1, 3), HEAD_WIDTHS)
def test_attention(supplier, seed, windows, positions, heads, head_width):
    def compute(own, noise):
        log_weights = np.abs(noise(windows, positions))
        log_weights[-1, 1 + positions // 2 :] = -np.inf
        packed = noise(windows * positions, 3 * heads * head_width) + noise(3 * heads * head_width)
        return [own.attention(own.send(packed), heads, own.send(log_weights))]

    assert_like_numpy(supplier, compute, seed, 0.08)


@few_examples
@example(0, 150, 20, 1280)
@given(SEEDS, st.integers(1, 150), st.integers(1, 13), st.sampled_from([1, 7, 64, 129, 384]))
def test_a_memory(supplier, seed, positions, heads, width):
    def compute(own, noise):
        memory = own.new_memory(MemoryShape(4, 150, width, heads, ((0, 0), (1, heads - 1)), 9))
        stale = np.full((2 * 150, width), np.nan)
        memory.fill([1, 3], own.send(stale), own.send(np.zeros((2, 150))))
        states, log_weights = noise(2 * positions, width) + noise(width), noise(2, positions)
        log_weights[-1, 1 + positions // 2 :] = -np.inf
        memory.fill([1, 0], own.send(states), own.send(log_weights))
        memory.copy_states(0, 3)
        places = own.places([3, 1, 1, 1], [0, 2, 3, 4])
        mixed = [
            memory.attend(layer, own.send(noise(4, heads * width) / width**0.5), places)
            for layer in range(3)
        ]
        memory.copy_states(1, 3)
        memory.copy_scores(1, 3, 5)
        step = own.send(noise(1, heads * width) / width**0.5)
        mixed.append(memory.attend(0, step, own.places([3], [5])))
        # States are stored centred, which shifts all of a query's scores alike.
        kept = own.fetch(memory.scores(3, range(2, 5), positions))
        return [*mixed, *(own.send(each - each.mean(axis=1, keepdims=True)) for each in kept)]

    assert_like_numpy(supplier, compute, seed, 0.04)


def test_a_loud_channel_and_a_sink_leave_a_memory_its_faint_states(native):
    """Whisper has both. The sink has over half of the weight, and 1,000 times that of another."""

    def compute(own, noise):
        states, log_weights = (
            noise(700, 256) + 5 * np.sign(np.arange(700) - 350)[:, None],
            np.zeros((1, 700)),
        )
        states[:, 3] *= 30
        states[0], log_weights[0, 0] = 0, np.log(1000)
        memory = own.new_memory(MemoryShape(1, 700, 256, 1, (), 1))
        log_weights[0, 350:] -= 2
        memory.fill([0], own.send(states), own.send(log_weights))
        return [memory.attend(0, own.send(np.zeros((1, 256))), own.places([0], [0]))]

    assert_like_numpy(native, compute, 0, 0.04)


@few_examples
@given(SEEDS, st.integers(1, 80), st.integers(1, 3), HEAD_WIDTHS)
def test_an_extended_cache(supplier, seed, length, heads, head_width):
    width = 3 * heads * head_width

    def compute(own, noise):
        cache = own.new_cache(CacheShape(3, 83, heads, head_width))
        for row in (0, 2):
            cache.extend(own.send(np.full((83, width), np.nan)), own.places([row] * 83, range(83)))
        first = cache.extend(
            own.send(noise(length, width)), own.places([2] * length, range(length))
        )
        cache.copy_slots(2, 0, length)
        places = own.places([0, 0, 2, 1], [length, length + 1, length // 2, 0])
        return [first, cache.extend(own.send(noise(4, width)), places)]

    assert_like_numpy(supplier, compute, seed, 0.04)


@few_examples
@given(SEEDS, st.integers(1, 300), st.integers(1, 40), st.integers(1, 3))
def test_taking_rows(supplier, seed, count, width, side_by_side):
    indices = np.random.default_rng(seed).integers(NO_ROW, 9, (count, side_by_side))

    def compute(own, noise):
        table = own.prepare(noise(9, width))
        embedded = own.embed((table, indices[:, 0] % 9), (table, indices[:, -1] % 9))
        taken = own.take_rows(own.send(noise(9, width)), indices)
        return [taken, embedded, own.stack([own.send(noise(n, width)) for n in (1, 4, 2)])]

    assert_like_numpy(supplier, compute, seed)


PICKS = st.builds(
    Pick,
    first=st.sampled_from([range(50), range(49, 50), range(3, 61)]),
    second=st.sampled_from([range(0), range(70, 77), range(61, 101)]),
    banned=st.lists(st.integers(0, 48), max_size=9),
    temperature=st.sampled_from([0, 0, 0.3, 1]),
    draw=st.floats(0.001, 0.999),
) | st.sampled_from(
    [
        Pick(range(101), count=7),
        Pick(range(101), listed=range(40, 60)),
        Pick(range(0), range(70, 101), count=2),
    ]
)


@few_examples
@given(SEEDS, st.lists(PICKS, min_size=1, max_size=8))
def test_picking(supplier, seed, picks):
    def compute(own, noise):
        (found,) = own.fetch([own.pick(own.send(4 * noise(len(picks), 101)), picks)])
        halves = (
            row.reshape(2, -1)[:, : pick.length] for row, pick in zip(found, picks, strict=True)
        )
        return [own.send(half) for half in halves]

    assert_like_numpy(supplier, compute, seed)


def test_a_row_has_the_same_bits_in_any_batch(native):
    random = np.random.default_rng(0)
    x, weight = (random.standard_normal((rows, 200), np.float32) for rows in (100, 90))
    for is_exact in (False, True):
        layer = native.prepare(Linear(weight, norm=(x[0], x[1]), is_exact=is_exact))
        counts = [*range(1, 35), 100]
        found = native.fetch([native.linear(native.send(x[-n:]), layer, "gelu") for n in counts])
        assert all(np.array_equal(own, found[-1][-len(own) :]) for own in found)


def test_the_self_test_has_room_for_every_path(native):
    for found, expected in zip(_exercise(native), _exercise(NumpyOperations()), strict=True):
        assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)


@pytest.mark.parametrize(("row", "position"), [(2, 0), (-1, 0), (0, 64), (0, -1)])
def test_a_place_outside_the_cache_is_refused(native, row, position):
    cache = native.new_cache(CacheShape(2, 64, 1, 8))
    with pytest.raises(IndexError):
        native.fetch(
            [cache.extend(native.send(np.ones((1, 24))), native.places([row], [position]))]
        )


def test_a_head_has_the_same_bits_however_the_heads_are_shared_out():
    random = np.random.default_rng(0)
    states, queries = random.standard_normal((99, 130)), random.standard_normal((3, 13 * 130)) / 9

    def mixed(helpers, tokens):
        own = in_process(runnable_paths()[0], helpers)
        memory = own.new_memory(MemoryShape(1, 99, 130, 13, (), 3))
        memory.fill([0], own.send(states), own.send(np.zeros((1, 99))))
        places = own.places([0] * tokens, range(tokens))
        return own.fetch([memory.attend(0, own.send(queries[:tokens]), places)])[0][0]

    assert all(np.array_equal(mixed(0, 3), mixed(helpers, 1)) for helpers in (0, 3, 15))
