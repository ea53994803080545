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


def test_bulk_work_gets_a_ninth_of_the_time():
    assert take_steps(TimeShares(), [SHORT, BULK], 900).count(BULK) == pytest.approx(100, abs=1)


@pytest.mark.parametrize("alone", [SHORT, BULK])
def test_having_run_alone_is_not_held_against_a_priority(alone):
    shares = TimeShares()
    take_steps(shares, [alone], 10_000)
    assert take_steps(shares, [SHORT, BULK], 90).count(BULK) == pytest.approx(10, abs=1)
