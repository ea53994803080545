"""The waiting windows, and whose turn it is. Plain data: the pool supplies the locking."""

import contextlib
import itertools
import weakref
from collections.abc import Callable, Collection
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from typing import NamedTuple

from earful.host.turns import Turns
from earful.pools.base import Account
from earful.window import Priority, Window, WindowResult

# Shares of a worker's time while priorities compete. Each has a share, so none starves.
TIME_SHARES = {Priority.INTERACTIVE: 8.0, Priority.BULK: 1.0, Priority.PARTIAL: 3.0}
# Within a priority, clients with few windows get this many times the share of those with many.
_LIGHT_CLIENTS_ADVANTAGE = 3.0
_keys = itertools.count()


@dataclass(eq=False)
class Ticket:
    window: Window
    account: Account
    # The future stays pending while the window runs, so that the window can still be cancelled.
    future: "Future[WindowResult]" = field(default_factory=Future)
    key: int = field(default_factory=_keys.__next__)
    was_retried: bool = False

    @property
    def holder(self) -> tuple[Priority, str]:
        return self.window.priority, self.account.client

    def when_done(self, call: "Callable[[Ticket], object]") -> None:
        # A strong reference would make a cycle, which keeps the audio until the collector runs.
        reference = weakref.ref(self)
        self.future.add_done_callback(lambda _: (ticket := reference()) and call(ticket))

    def settle(self, outcome: WindowResult | Exception) -> None:
        with contextlib.suppress(InvalidStateError):  # cancelled meanwhile
            if isinstance(outcome, Exception):
                self.future.set_exception(outcome)
            else:
                self.future.set_result(outcome)


class FairQueue(Turns[Ticket]):
    """Within a priority, clients take turns. A client's requests take turns in its turns.

    A ticket that has just finished running is removed once more. That puts its client behind any
    client that arrived while it ran.
    """

    def __init__(self) -> None:
        super().__init__(lambda ticket: (ticket.holder, ticket.account))


class Lane(NamedTuple):
    """Windows that a worker advances in the same step.

    A step takes longer the more windows it has. So the clients that fill the batch get a lane of
    their own, and do not slow down every step of a client that sent one clip.
    """

    priority: Priority
    is_heavy: bool = False


class TimeShares:
    """Stride scheduling: the priority that has used least of its share goes next.

    The two lanes of a priority divide its time in the same way.
    """

    def __init__(self) -> None:
        self._used = dict.fromkeys(Priority, 0.0)
        self._heavy_lead = dict.fromkeys(Priority, 0.0)  # over the light lane, in seconds

    def rank(self, priority: Priority) -> tuple[float, Priority]:
        return self._used[priority], priority

    def choose(self, lanes: Collection[Lane]) -> Lane:
        priority = min((lane.priority for lane in lanes), key=self.rank)
        heavy, light = Lane(priority, True), Lane(priority, False)
        if heavy in lanes and light in lanes:
            return heavy if self._heavy_lead[priority] < 0 else light
        self._heavy_lead[priority] = 0.0
        return heavy if heavy in lanes else light

    def charge(
        self,
        priority: Priority,
        seconds: float,
        competing: Collection[Priority],
        is_heavy: bool = False,
    ) -> None:
        # Use is counted from that of the least served priority that has work. So a priority
        # cannot save time up while it is idle, and is not punished later for running alone.
        floor = min(self._used[rival] for rival in (priority, *competing))
        self._used = {each: max(0.0, used - floor) for each, used in self._used.items()}
        self._used[priority] += seconds / TIME_SHARES[priority]
        weight = 1.0 if is_heavy else -1 / _LIGHT_CLIENTS_ADVANTAGE
        self._heavy_lead[priority] += weight * seconds
