"""Worker threads in this process, fed from one fair queue and sharing one model."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from math import inf

from earful.engines.base import Model
from earful.errors import EarfulError, EngineError, UnavailableError
from earful.host.resources import return_free_memory, trim_heap
from earful.host.threads import computing, in_background
from earful.pools.base import Account
from earful.pools.queue import FairQueue, Ticket
from earful.pools.worker import StepObserver, Worker
from earful.window import Window, WindowResult

log = logging.getLogger(__name__)

REST_AFTER_IDLE_S = 30.0  # longer than a caller's turn, since fresh memory is slow to get
_GROW_AFTER_S = 300.0  # not sooner, since a worker must first finish all its windows


class LocalPool:
    def __init__(self, model: Model, observe_step: StepObserver = lambda size: None) -> None:
        self._model: Model | None = model
        self.capabilities = model.capabilities
        self.description = model.description
        self._share_cores = model.workers_share_cores
        self._stop_reason: str | None = None
        self._observe_step = observe_step
        self._changed = threading.Condition()
        self._change_count = 0
        self._queue = FairQueue()
        self._workers = [Worker(model.new_engine(i), observe_step) for i in range(model.workers)]
        self.read_ahead = sum(worker.engine.capacity // 2 + 1 for worker in self._workers)
        self._supervisors = [
            in_background(partial(self._supervise, index), "worker")
            for index in range(model.workers)
        ]
        for supervisor in self._supervisors:
            supervisor.add_done_callback(self._stop_if_failed)
        if reason := self._stop_reason:  # a thread could not start
            self.close()
            raise UnavailableError(reason)

    @property
    def waiting(self) -> int:
        return len(self._queue)

    @property
    def running(self) -> int:
        return sum(len(worker.tickets) for worker in self._workers)

    @property
    def failure(self) -> str | None:
        faults = (f"the engine has failed: {w.fault}" for w in self._workers if w.fault)
        return self._stop_reason or next(faults, None)

    def submit(self, window: Window, account: Account) -> "Future[WindowResult]":
        ticket = Ticket(window, account)
        ticket.when_done(self._withdraw)
        with self._changed:
            if self._stop_reason is None:
                self._queue.add(ticket)
                self._note_change(ticket)
            else:
                ticket.settle(UnavailableError(self._stop_reason))
        return ticket.future

    def close(self) -> None:
        self._stop(self.failure or "the model was unloaded")
        wait(self._supervisors)
        self._workers, self._supervisors = [], []
        model, self._model = self._model, None
        if model:
            model.close()
        del model  # its vocabulary is large too
        return_free_memory()

    def _note_change(self, cause: Ticket | None = None) -> None:
        self._change_count += 1
        for worker in self._workers:
            worker.interrupt(cause)
        self._changed.notify_all()

    def _stop(self, reason: str) -> None:
        with self._changed:
            self._stop_reason = self._stop_reason or reason
            running = [ticket for worker in self._workers for ticket in worker.tickets.values()]
            for ticket in self._queue.drain() + running:
                ticket.settle(UnavailableError(self._stop_reason))
            self._note_change()

    def _stop_if_failed(self, supervisor: "Future[None]") -> None:
        """Without its supervisor, a worker's windows would wait for ever."""
        if error := supervisor.exception():
            self._stop(f"the engine has failed: {str(error) or type(error).__name__}")
            log.error("the engine cannot go on: %r", error)

    def _withdraw(self, ticket: Ticket) -> None:
        with self._changed:
            self._queue.remove(ticket)
            for worker in self._workers:
                worker.drop(ticket.key)
            self._note_change(ticket)

    def _supervise(self, index: int) -> None:
        """Running out of memory halves a worker's rows. They double again after a while."""
        full_rows = self._workers[index].engine.capacity
        while self._stop_reason is None:
            worker = self._workers[index]
            rows = worker.engine.capacity
            try:
                until_s = time.monotonic() + _GROW_AFTER_S if rows < full_rows else inf
                with computing():
                    self._work(worker, until_s)
                rows = min(full_rows, 2 * rows)
            except Exception as error:
                log.exception("a worker died")
                self._requeue(worker, error)
                rows = max(1, rows // 2) if isinstance(error, MemoryError) else rows
            if self._stop_reason is None and self._model:
                self._replace(self._model, index, rows)

    def _requeue(self, dead: Worker, error: Exception) -> None:
        """Each window of the dead worker gets one more try."""
        with self._changed:
            lost, dead.tickets = dead.tickets.values(), {}
            for ticket in lost:
                if ticket.was_retried:
                    ticket.settle(_explained(error))
                else:
                    ticket.was_retried = True
                    self._queue.add(ticket)

    def _replace(self, model: Model, index: int, max_rows: int) -> None:
        del self._workers[index].engine  # the new one needs its memory
        self._workers[index] = Worker(model.new_engine(index, max_rows), self._observe_step)
        self._workers[index].probe()

    def _work(self, worker: Worker, until_s: float) -> None:
        """From `until_s` on, the worker takes no more windows, and ends with its last one."""
        has_rested = True
        while self._stop_reason is None:
            if self._step(worker, until_s, None if has_rested else REST_AFTER_IDLE_S):
                has_rested = False
            elif time.monotonic() >= until_s:
                return
            elif not has_rested:
                worker.engine.rest()
                trim_heap()
                has_rested = True

    def _step(self, worker: Worker, until_s: float, patience_s: float | None) -> bool:
        """False if no work came."""

        def has_work() -> bool:
            return bool(self._stop_reason) or time.monotonic() >= until_s or self._admit(worker)

        with self._changed:
            self._wait_for(has_work, patience_s)
            if not worker.tickets:
                return False
            self._wait_for(
                lambda: not (has_work() and self._pause_s(worker)), self._pause_s(worker)
            )
            if not worker.tickets:  # they were cancelled meanwhile
                return True
            lane, batch = worker.next_batch()
            competing = {
                t.window.priority for t in [*worker.tickets.values(), *self._queue.heads()]
            }
            has_its_core = len(batch) == len(worker.tickets) and not self._pause_s(worker)
            changes = self._change_count
            worker.allow_long_steps(has_its_core and len(competing) == 1)
        outcomes = worker.step(
            lane, batch, competing, lambda: has_its_core and self._change_count == changes
        )
        if any(isinstance(o, Exception) and key in worker.tickets for key, o in outcomes.items()):
            worker.probe()
        elif any(isinstance(outcome, WindowResult) for outcome in outcomes.values()):
            worker.fault = None
        with self._changed:
            for key, outcome in outcomes.items():
                if ticket := worker.tickets.pop(key, None):
                    ticket.settle(
                        _explained(outcome) if isinstance(outcome, Exception) else outcome
                    )
        return True

    def _wait_for(self, is_ready: Callable[[], bool], patience_s: float | None) -> None:
        if not is_ready():
            with computing(False):
                self._changed.wait_for(is_ready, patience_s)

    def _pause_s(self, worker: Worker) -> float:
        """A worker leaves its core to more urgent windows, for their share of the time."""
        own, most = worker.time_share, max(other.time_share for other in self._workers)
        return worker.last_step_s * most / own if self._share_cores and 0 < own < most else 0.0

    def _admit(self, worker: Worker) -> bool:
        """Takes what the worker has room for, and tells whether it has anything to do."""
        while ticket := worker.pick(self._offers_to(worker)):
            self._queue.remove(ticket)
            worker.admit(ticket)
            self._note_change(ticket)
        return bool(worker.tickets)

    def _offers_to(self, worker: Worker) -> list[Ticket]:
        """Work goes to the least busy worker.

        When all are busy, a window may also go to a worker that has none of its priority, so
        that it need not wait until a long step of the least busy one has ended.
        """
        least = min(len(other.tickets) for other in self._workers)
        if len(worker.tickets) == least:
            return self._queue.heads()
        return [t for t in self._queue.heads() if least and not worker.runs(t.window.priority)]


def _explained(error: Exception) -> Exception:
    if isinstance(error, EarfulError):
        return error
    log.error("a window failed", exc_info=error)
    return EngineError(f"the engine failed on this audio ({type(error).__name__})")
