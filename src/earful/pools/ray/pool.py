"""Feeds Ray Serve replicas from the fair queue, and retries what is lost with one."""

import asyncio
import contextlib
import logging
import threading
import time
from concurrent.futures import Future

from earful.errors import EarfulError, EngineError, UnavailableError
from earful.pools.base import Account
from earful.pools.queue import FairQueue, Ticket
from earful.pools.ray.deployment import Deployment
from earful.window import Window, WindowResult

log = logging.getLogger(__name__)

_TRIES = 4
_RETRY_AFTER_S = 1.0  # Ray needs a moment to stop routing to a dead replica
_COUNT_EVERY_S = 0.5  # or a replica could die and be replaced between two counts


class RayPool:
    """Its state is touched only on its own event loop."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self.capabilities, own_description = deployment.handle.describe.remote().result()
        self.description = f"Ray replicas of {own_description}"
        self._stop_reason: str | None = None
        self._outage: str | None = None  # until a window succeeds
        self._replicas = max(1, deployment.count_replicas())
        self._queue = FairQueue()
        self._sent: dict[Ticket, asyncio.Task[None]] = {}
        self._loop = asyncio.new_event_loop()
        self._closed = threading.Event()
        threading.Thread(target=self._loop.run_forever, name="ray", daemon=True).start()
        threading.Thread(target=self._watch_replicas, name="replicas", daemon=True).start()

    @property
    def read_ahead(self) -> int:
        return self._replicas * self._deployment.windows_a_replica

    @property
    def waiting(self) -> int:
        return len(self._queue)

    @property
    def running(self) -> int:
        return len(self._sent)

    @property
    def failure(self) -> str | None:
        return self._stop_reason or self._outage

    def submit(self, window: Window, account: Account) -> "Future[WindowResult]":
        ticket = Ticket(window, account)
        if self._stop_reason:
            ticket.settle(UnavailableError(self._stop_reason))
        else:
            self._loop.call_soon_threadsafe(self._add, ticket)
        return ticket.future

    def close(self) -> None:
        self._closed.set()
        self._stop_reason = self.failure or "the model was unloaded"
        self._loop.call_soon_threadsafe(self._dispatch)
        self._deployment.close()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _add(self, ticket: Ticket) -> None:
        self._queue.add(ticket)
        ticket.when_done(lambda done: self._loop.call_soon_threadsafe(self._withdraw, done))
        self._dispatch()

    def _withdraw(self, ticket: Ticket) -> None:
        self._queue.remove(ticket)
        if task := self._sent.pop(ticket, None):
            task.cancel()
        self._dispatch()

    def _dispatch(self) -> None:
        """Each priority has its own allowance. The replicas share their time among them."""
        if self._stop_reason:
            for ticket in [*self._queue.drain(), *self._sent]:
                ticket.settle(UnavailableError(self._stop_reason))
        while head := next(filter(self._has_room_for, self._queue.heads()), None):
            self._queue.remove(head)
            self._sent[head] = self._loop.create_task(self._run(head))

    def _has_room_for(self, ticket: Ticket) -> bool:
        """A client with no window under way may exceed the allowance by half."""
        priority = ticket.window.priority
        clients = [sent.account.client for sent in self._sent if sent.window.priority == priority]
        return len(clients) < self.read_ahead * (1 if ticket.account.client in clients else 1.5)

    async def _run(self, ticket: Ticket) -> None:
        ticket.account.started_at_s = ticket.account.started_at_s or time.monotonic()
        outcome: WindowResult | EarfulError = EngineError("this audio was lost with its replicas")
        for _ in range(_TRIES):
            recognise = self._deployment.handle.recognise
            response = recognise.remote(ticket.window, ticket.account.client)
            try:
                outcome, compute_s = await response
            except asyncio.CancelledError:
                response.cancel()  # type: ignore[no-untyped-call]
                raise
            except Exception as error:
                log.warning("a window was lost with its replica (%s)", type(error).__name__)
                await asyncio.sleep(_RETRY_AFTER_S)
            else:
                ticket.account.compute_s += compute_s
                self._outage = None
                break
        else:
            self._outage = "the engine has failed: its replicas lose their windows"
        ticket.settle(outcome)

    def _watch_replicas(self) -> None:
        while not self._closed.wait(_COUNT_EVERY_S):
            try:
                replicas = self._deployment.count_replicas()
            except LookupError as error:
                self._stop_reason = f"the engine has failed: {error}"
            except Exception as error:  # Ray's controller may be restarting
                log.debug("cannot count replicas: %s", error)
            else:
                if not replicas:
                    self._outage = "the engine has failed: Ray has no running replica"
                if max(1, replicas) != self._replicas:
                    log.info("%d replicas are running", replicas)
                self._replicas = max(1, replicas)
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._dispatch)
