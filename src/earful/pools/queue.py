"""The waiting windows, and whose turn it is. Plain data: the pool supplies the locking."""

import contextlib
import itertools
import weakref
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field

from earful.pools.base import Account
from earful.window import Priority, Window, WindowResult

# Shares of a worker's time while priorities compete. None is 0, so none starves.
_TIME_SHARES = {Priority.INTERACTIVE: 8.0, Priority.BULK: 1.0, Priority.PARTIAL: 3.0}
_keys = itertools.count()


@dataclass(eq=False)
class Ticket:
    window: Window
    account: Account
    # It stays pending while the window runs, so that it can still be cancelled.
    future: "Future[WindowResult]" = field(default_factory=Future)
    key: int = field(default_factory=_keys.__next__)
    was_retried: bool = False

    def when_done(self, call: "Callable[[Ticket], object]") -> None:
        # A strong reference would be a cycle, and keep the audio until the next collection.
        reference = weakref.ref(self)
        self.future.add_done_callback(lambda _: (ticket := reference()) and call(ticket))

    def settle(self, outcome: WindowResult | Exception) -> None:
        with contextlib.suppress(InvalidStateError):  # cancelled meanwhile
            if isinstance(outcome, Exception):
                self.future.set_exception(outcome)
            else:
                self.future.set_result(outcome)


class FairQueue:
    """Within a priority, requests take turns, however many windows each has waiting."""

    def __init__(self) -> None:
        self._lines: dict[Priority, dict[Account, deque[Ticket]]] = {p: {} for p in Priority}
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, ticket: Ticket) -> None:
        self._lines[ticket.window.priority].setdefault(ticket.account, deque()).append(ticket)
        self._size += 1

    def heads(self) -> list[Ticket]:
        """The next ticket of each priority that has one."""
        return [next(iter(lines.values()))[0] for lines in self._lines.values() if lines]

    def remove(self, ticket: Ticket) -> None:
        """Sends the ticket's request to the back. A ticket that is not waiting is ignored."""
        lines = self._lines[ticket.window.priority]
        if ticket in lines.get(ticket.account, ()):
            line = lines.pop(ticket.account)
            line.remove(ticket)
            self._size -= 1
            if line:
                lines[ticket.account] = line

    def drain(self) -> list[Ticket]:
        tickets = [t for lines in self._lines.values() for line in lines.values() for t in line]
        for ticket in tickets:
            self.remove(ticket)
        return tickets


class TimeShares:
    """Stride scheduling: the priority that has used least of its share goes next."""

    def __init__(self) -> None:
        self._used = dict.fromkeys(Priority, 0.0)

    def rank(self, priority: Priority) -> tuple[float, Priority]:
        return self._used[priority], priority

    def charge(self, priority: Priority, seconds: float, competing: Collection[Priority]) -> None:
        # A priority with no work saves nothing up, and one without rivals runs up no debt
        # beyond its last step.
        floor = min(self._used[rival] for rival in (priority, *competing))
        self._used = {each: max(0.0, used - floor) for each, used in self._used.items()}
        self._used[priority] += seconds / _TIME_SHARES[priority]
