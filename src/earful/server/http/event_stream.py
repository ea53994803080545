"""Server-sent events, with comments that keep proxies from closing a quiet stream."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

_KEEP_ALIVE_S = 5.0


def event_frame(event: dict[str, Any], is_named: bool) -> bytes:
    name = f"event: {event['type']}\n" if is_named else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


class EventStream(Response):
    """An error in mid-stream is raised to the gate, which sends it as the last event."""

    def __init__(
        self, events: AsyncGenerator[dict[str, Any], None], is_named: bool = False
    ) -> None:
        """Named events are Mistral's: each has an `event:` line, and no [DONE] follows them."""
        self._events, self._is_named = events, is_named
        self.background = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_part(body: bytes) -> None:
            await send({"type": "http.response.body", "body": body, "more_body": True})

        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(_KEEP_ALIVE_S)
                await send_part(b": keep-alive\n\n")

        headers = [
            (b"content-type", b"text/event-stream; charset=utf-8"),
            (b"cache-control", b"no-cache"),
            (b"x-accel-buffering", b"no"),  # or nginx holds the events back
        ]
        scope["exchange"].event_frame = frame = partial(event_frame, is_named=self._is_named)
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        ticker = asyncio.create_task(keep_alive())
        try:
            async with contextlib.aclosing(self._events) as events:
                async for event in events:
                    await send_part(frame(event))
        finally:
            ticker.cancel()
        end = b"" if self._is_named else b"data: [DONE]\n\n"
        await send({"type": "http.response.body", "body": end})
