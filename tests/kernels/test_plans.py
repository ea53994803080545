"""Work whose instructions are made once, for any number of rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from earful.host.threads import own_leave_to_skip_pauses
from earful.kernels.interface import Linear, window_stops
from harness.models.parakeet_oracle import run_to_end
from tests.kernels.conftest import in_process

WIDTH = 16


class Network:
    def __init__(self):
        self.operations, self.calls = in_process("portable"), 0
        self.noise = np.random.default_rng(0).standard_normal
        self.layer = self.operations.prepare(Linear(self.noise((3 * WIDTH, WIDTH), np.float32) / 4))
        self.biases, self.taps, self.distances = (
            self.operations.send(self.noise((rows, WIDTH))) for rows in (2, 2, 599)
        )

    def layers(self, x, stops, sources):
        own, self.calls = self.operations, self.calls + 1
        for _ in range(3):
            packed = own.linear(x, self.layer)
            mixed = own.relative_attention(packed, 1, stops, self.biases, self.distances)
            x = own.convolve(mixed, sources, self.taps, "silu")
            yield
        return x

    def inputs(self, *lengths):
        own, rows = self.operations, sum(lengths)
        tables = window_stops(lengths), np.arange(rows)[::-1, None]
        return own.send(self.noise((rows, WIDTH))), *map(own.table, tables)

    def result_of(self, work, in_each_pause=lambda _: None):
        return self.operations.fetch([run_to_end(work, in_each_pause)])[0]


@settings(max_examples=15)
@given(st.lists(st.lists(st.integers(1, 300), min_size=1, max_size=2), min_size=1, max_size=4))
def test_a_plan_gives_the_same_bits_for_any_windows_after_any_others(stacks):
    network = Network()
    planned = network.operations.planned(network.layers)
    for lengths in stacks:
        inputs = network.inputs(*lengths)
        expected = network.result_of(network.layers(*inputs))
        np.testing.assert_array_equal(network.result_of(planned(*inputs)), expected)


def test_a_plan_is_made_once_and_again_after_a_rest():
    network = Network()
    planned = network.operations.planned(network.layers)
    for lengths in ([5], [200, 100], [1]):
        network.result_of(planned(*network.inputs(*lengths)))
        next(planned(*network.inputs(*lengths)))  # this one is dropped in a pause
    assert network.calls == 1
    network.operations.rest()
    network.result_of(planned(*network.inputs(5)))
    assert network.calls == 2


def test_other_work_in_the_pauses_of_planned_work_changes_neither():
    network, between = Network(), []
    planned = network.operations.planned(network.layers)
    first, second = network.inputs(9), network.inputs(4, 7)
    expected = [network.result_of(network.layers(*inputs)) for inputs in (first, second)]
    found = network.result_of(
        planned(*first), lambda _: between.append(network.result_of(planned(*second)))
    )
    np.testing.assert_array_equal(found, expected[0])
    np.testing.assert_array_equal(between, [expected[1]] * 3)


def test_planned_work_pauses_only_while_its_thread_has_no_leave(request):
    network, leave, pauses = Network(), own_leave_to_skip_pauses(), []
    request.addfinalizer(lambda: setattr(leave, "value", False))

    def give_leave_at_the_second(_):
        pauses.append(leave.value)
        leave.value = len(pauses) == 2

    inputs, planned = network.inputs(9), network.operations.planned(network.layers)
    found = network.result_of(planned(*inputs), give_leave_at_the_second)
    assert len(pauses) == 2
    np.testing.assert_array_equal(found, network.result_of(network.layers(*inputs)))


@pytest.mark.parametrize(
    ("operation", "fault"),
    [
        (lambda own, x: own.take_rows(x, np.array([0])), ValueError),
        (lambda own, x: own.fetch([own.rectify(x)]) and x, RuntimeError),
    ],
)
def test_work_that_cannot_be_planned_is_refused(operation, fault):
    own = in_process("portable")

    def work(x):
        result = operation(own, x)
        yield
        return result

    with pytest.raises(fault):
        run_to_end(own.planned(work)(own.send([[1.0]])), lambda _: None)


def test_an_index_past_the_present_rows_fails_though_the_plan_has_room():
    network = Network()
    x, stops, _ = network.inputs(3)
    sources = network.operations.table(np.array([[0], [1], [3]]))
    with pytest.raises(IndexError):
        network.result_of(network.operations.planned(network.layers)(x, stops, sources))
