"""One worker's batch: what it has room for, and which windows its next step advances."""

import time
from collections.abc import Callable, Collection

from earful.engines.base import Engine, Outcomes
from earful.pools.queue import Ticket, TimeShares
from earful.window import Priority

StepObserver = Callable[[int], None]  # is told the size of each step's batch


class Worker:
    """The pool's lock guards everything but `step`."""

    def __init__(self, engine: Engine, observe_step: StepObserver) -> None:
        self.engine = engine
        self.tickets: dict[int, Ticket] = {}
        self._observe_step = observe_step
        self._shares = TimeShares()

    def runs(self, priority: Priority) -> bool:
        return any(ticket.window.priority == priority for ticket in self.tickets.values())

    def pick(self, heads: Collection[Ticket]) -> Ticket | None:
        """The waiting window to admit now, if any."""
        if any(ticket.was_retried for ticket in self.tickets.values()):
            return None
        if retried := [ticket for ticket in heads if ticket.was_retried]:
            # It may be what killed a worker, so it runs alone.
            return None if self.tickets else retried[0]
        capacity = self.engine.capacity
        used = sum(self.engine.rows_for(ticket.window) for ticket in self.tickets.values())

        def urgency(ticket: Ticket) -> tuple[bool, tuple[float, Priority]]:
            return self.runs(ticket.window.priority), self._shares.rank(ticket.window.priority)

        for ticket in sorted(heads, key=urgency):
            priority, needed = ticket.window.priority, used + self.engine.rows_for(ticket.window)
            if not self.runs(priority):
                # If it does not fit, nothing else may take the rows that it is waiting for.
                return ticket if needed <= capacity else None
            if needed <= (capacity - 1 if priority == Priority.INTERACTIVE else capacity // 2):
                return ticket
        return None

    def admit(self, ticket: Ticket) -> None:
        self.tickets[ticket.key] = ticket
        if ticket.account.started_at_s is None:
            ticket.account.started_at_s = time.monotonic()
        self.engine.admit(ticket.key, ticket.window)

    def drop(self, key: int) -> None:
        if self.tickets.pop(key, None):
            self.engine.drop(key)

    def next_batch(self) -> list[Ticket]:
        """The windows of the priority whose turn it is. The others pause."""
        tickets = self.tickets.values()
        turn = min((ticket.window.priority for ticket in tickets), key=self._shares.rank)
        return [ticket for ticket in tickets if ticket.window.priority == turn]

    def step(self, batch: list[Ticket], competing: Collection[Priority]) -> Outcomes:
        began_s = time.perf_counter()
        outcomes = self.engine.step([ticket.key for ticket in batch])
        spent_s = time.perf_counter() - began_s
        self._shares.charge(batch[0].window.priority, spent_s, competing)
        for ticket in batch:
            ticket.account.compute_s += spent_s / len(batch)
        self._observe_step(len(batch))
        return outcomes
