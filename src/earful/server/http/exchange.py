"""One request from its arrival to its reply, and the ways in which it can be cut short."""

import asyncio
import contextlib
import re
import time
import uuid
from collections.abc import Callable, Coroutine
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope

from earful.errors import ClientGoneError, EarfulError
from earful.pools.base import Account

_SAFE_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)


class Exchange:
    def __init__(self, scope: Scope) -> None:
        offered_id = Headers(scope=scope).get("x-request-id", "")
        self.id = offered_id if _SAFE_ID.fullmatch(offered_id) else uuid.uuid4().hex[:16]
        self.arrived_at_s = time.monotonic()
        self.queued_at_s: float | None = None
        self.account = Account()
        self.model = ""  # the served model that it was given to
        self.audio_s = 0.0
        self.is_uploading = True
        self.stated_bytes = 0  # of the body, by its Content-Length
        self.received_bytes = 0
        self.status: int | None = None  # once the reply has begun
        self.event_frame: Callable[[dict[str, Any]], bytes] | None = None  # of a streamed reply
        self.is_answered = False
        self.tags: tuple[str, ...] = ()  # for a WebSocket, whose route has none
        self.cleanup = contextlib.AsyncExitStack()  # unwound when the reply has ended
        self._abort_reason: EarfulError | None = None
        self._handler: asyncio.Task[None] | None = None
        scope["exchange"] = self

    @staticmethod
    def of(request: HTTPConnection) -> "Exchange":
        exchange: Exchange = request.scope["exchange"]
        return exchange

    @property
    def has_started(self) -> bool:
        return self.account.started_at_s is not None

    @property
    def models_run(self) -> list[str]:
        """For `auto`, the models that it has chosen so far."""
        return sorted(self.account.models) or ([self.model] if self.model else [])

    @property
    def queue_s(self) -> float:
        if self.queued_at_s is None:
            return 0.0
        return (self.account.started_at_s or time.monotonic()) - self.queued_at_s

    async def handle(self, handler: Coroutine[Any, Any, None]) -> None:
        """Raises the reason given to `abort`, if that cut the handler short."""
        async with self.cleanup:
            self._handler = asyncio.create_task(handler)
            try:
                await self._handler
            except asyncio.CancelledError:
                if self._abort_reason is None:
                    raise
                raise self._abort_reason from None
            finally:
                self._handler = self._abort_reason = None

    def abort(self, reason: EarfulError) -> None:
        if self._handler and self._abort_reason is None and not self.is_answered:
            self._abort_reason = reason
            self._handler.cancel()

    def abort_on_hang_up(self, receive: Receive) -> None:
        """Call this once the body has been read."""

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self.abort(ClientGoneError("the client hung up"))

        self.cleanup.callback(asyncio.create_task(watch()).cancel)
