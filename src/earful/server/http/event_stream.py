"""Server-sent events, with comments that keep proxies from closing a quiet stream."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

_KEEP_ALIVE_S = 5.0


def event_frame(event: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(event)}\n\n".encode()


class EventStream(Response):
    """An error in mid-stream is raised to the gate, which sends it as the last event."""

    def __init__(self, events: AsyncGenerator[dict[str, Any], None]) -> None:
        self._events = events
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
        scope["exchange"].is_event_stream = True
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        ticker = asyncio.create_task(keep_alive())
        try:
            async with contextlib.aclosing(self._events) as events:
                async for event in events:
                    await send_part(event_frame(event))
        finally:
            ticker.cancel()
        await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})
