"""How a worker's time is shared between priorities, on a made-up clock."""

import pytest

from earful.pools.queue import TimeShares
from earful.window import Priority

SHORT, BULK = Priority.INTERACTIVE, Priority.BULK


def take_steps(shares, competing, count):
    """The priority that got each step. All steps are equally long."""
    chosen = []
    for _ in range(count):
        chosen.append(min(competing, key=shares.rank))
        shares.charge(chosen[-1], 0.01, competing)
    return chosen


def test_short_requests_get_most_of_the_time_and_bulk_work_never_waits_long():
    steps = take_steps(TimeShares(), [SHORT, BULK], 900)
    assert steps.count(SHORT) > 3 * steps.count(BULK)
    assert all(BULK in steps[start : start + 30] for start in range(870))


@pytest.mark.parametrize("alone", [SHORT, BULK])
def test_having_run_alone_is_not_held_against_a_priority(alone):
    shares = TimeShares()
    take_steps(shares, [alone], 10_000)
    after, fresh = (take_steps(own, [SHORT, BULK], 90) for own in (shares, TimeShares()))
    assert after.count(BULK) == pytest.approx(fresh.count(BULK), abs=1)
