"""One worker's batch: what it has room for, and which windows its next step advances."""

import ctypes
import time
from collections import Counter
from collections.abc import Callable, Collection
from math import inf

from earful.engines.base import Engine, Outcomes
from earful.host.threads import own_leave_to_skip_pauses
from earful.pools.probe import probe_window
from earful.pools.queue import TIME_SHARES, Lane, Ticket, TimeShares
from earful.window import Priority

StepObserver = Callable[[int], None]  # is told the size of each step's batch

_LIGHT_CLIENT_ROWS = 2
_LONGEST_RUN_S = 0.25  # of steps between two looks at the queue, if nothing has changed there
_PROBE_KEY = -1  # tickets' keys are never negative


class Worker:
    """The pool's lock guards everything but `step` and `probe`."""

    def __init__(self, engine: Engine, observe_step: StepObserver) -> None:
        self.engine = engine
        self.tickets: dict[int, Ticket] = {}
        self.fault: Exception | None = None  # what the last probe raised, until a window succeeds
        self.last_step_s = 0.0
        self._observe_step = observe_step
        self._shares = TimeShares()
        self._may_skip_pauses = ctypes.c_bool()

    @property
    def time_share(self) -> float:
        """That of its most urgent window."""
        return max((TIME_SHARES[t.window.priority] for t in self.tickets.values()), default=0.0)

    def runs(self, priority: Priority) -> bool:
        return any(ticket.window.priority == priority for ticket in self.tickets.values())

    def pick(self, heads: Collection[Ticket]) -> Ticket | None:
        """The waiting window to admit now, if any."""
        if any(ticket.was_retried for ticket in self.tickets.values()):
            return None
        if retried := [ticket for ticket in heads if ticket.was_retried]:
            # A retried window may be the one that killed a worker, so it runs alone.
            return None if self.tickets else retried[0]
        used = sum(self.engine.rows_for(ticket.window) for ticket in self.tickets.values())
        held = Counter(ticket.holder for ticket in self.tickets.values())
        waiting = {ticket.window.priority for ticket in heads}
        for priority in sorted(waiting, key=lambda p: (self.runs(p), self._shares.rank(p))):
            own = (ticket for ticket in heads if ticket.window.priority == priority)
            ticket = min(own, key=lambda each: held[each.holder])
            needed = used + self.engine.rows_for(ticket.window)
            if not self.runs(priority):
                # If this window does not fit yet, admit no other, so that rows come free for it.
                return ticket if needed <= self.engine.capacity else None
            if needed <= self._row_limit(priority, is_newcomer=not held[ticket.holder]):
                return ticket
        return None

    def _row_limit(self, priority: Priority, is_newcomer: bool) -> int:
        """A client that is running already leaves rows free for another client or priority."""
        capacity = self.engine.capacity
        if priority == Priority.INTERACTIVE:
            return capacity if is_newcomer else capacity - 2
        return min(capacity - 1, capacity // 2 + is_newcomer)

    def admit(self, ticket: Ticket) -> None:
        self.tickets[ticket.key] = ticket
        if ticket.account.started_at_s is None:
            ticket.account.started_at_s = time.monotonic()
        self.engine.admit(ticket.key, ticket.window)

    def drop(self, key: int) -> None:
        if self.tickets.pop(key, None):
            self.engine.drop(key)
            self.interrupt()

    def allow_long_steps(self, is_allowed: bool) -> None:
        """Until the next `interrupt`. The worker's own thread must call this."""
        self._may_skip_pauses = own_leave_to_skip_pauses()
        self._may_skip_pauses.value = is_allowed

    def interrupt(self, cause: Ticket | None = None) -> None:
        """Ends a long step soon, unless the cause is one more window of the only client here."""
        if not cause or any(own.holder != cause.holder for own in self.tickets.values()):
            self._may_skip_pauses.value = False

    def next_batch(self) -> tuple[Lane, list[Ticket]]:
        """The lane whose turn it is, and its windows. The other windows pause."""
        by_holder: dict[tuple[Priority, str], list[Ticket]] = {}
        for ticket in self.tickets.values():
            by_holder.setdefault(ticket.holder, []).append(ticket)
        lanes: dict[Lane, list[Ticket]] = {}
        for (priority, _), own in by_holder.items():
            rows = sum(self.engine.rows_for(ticket.window) for ticket in own)
            is_heavy = len(own) > 1 and rows > _LIGHT_CLIENT_ROWS
            lanes.setdefault(Lane(priority, is_heavy), []).extend(own)
        lane = self._shares.choose(lanes)
        return lane, lanes[lane]

    def step(
        self,
        lane: Lane,
        batch: list[Ticket],
        competing: Collection[Priority],
        may_go_on: Callable[[], bool],
    ) -> Outcomes:
        """Choosing a batch costs time under Python's lock, so it goes on while `may_go_on`."""
        keys, outcomes = [ticket.key for ticket in batch], Outcomes()
        began_s, spent_s = time.perf_counter(), 0.0
        while not spent_s or (not outcomes and spent_s < _LONGEST_RUN_S and may_go_on()):
            # A long step began when nobody else wanted the core, so it earns no long pause.
            most_s = _LONGEST_RUN_S if self._may_skip_pauses else inf
            outcomes = self.engine.step(keys)
            step_s = time.perf_counter() - began_s - spent_s
            self.last_step_s, spent_s = min(step_s, most_s), spent_s + step_s
        self._shares.charge(lane.priority, spent_s, competing, lane.is_heavy)
        for ticket in batch:
            ticket.account.compute_s += spent_s / len(batch)
        self._observe_step(len(batch))
        return outcomes

    def probe(self) -> None:
        """Finds out whether the engine works at all, and sets `fault`. It needs one free row."""
        try:
            self.engine.admit(_PROBE_KEY, probe_window())
            while (outcome := self.engine.step([_PROBE_KEY]).get(_PROBE_KEY)) is None:
                pass
            self.fault = outcome if isinstance(outcome, Exception) else None
        except Exception as error:
            self.engine.drop(_PROBE_KEY)
            self.fault = error
