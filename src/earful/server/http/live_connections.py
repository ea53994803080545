"""The open live connections of every protocol: their limit, their sessions and their end."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from earful.errors import QueueFullError
from earful.live.session import LiveSession

T = TypeVar("T")


class LiveConnections:
    def __init__(self, limit: int) -> None:
        self.count = 0
        self.stopping = asyncio.Event()
        self._limit = limit

    @contextlib.contextmanager
    def slot(self) -> Iterator[None]:
        if self.count >= self._limit:
            raise QueueFullError(f"{self._limit} live connections are open (--max-connections)")
        self.count += 1
        try:
            yield
        finally:
            self.count -= 1

    async def converse(
        self,
        session: LiveSession,
        receive: Callable[[], Awaitable[T | None]],
        handle: Callable[[T], Awaitable[None]],
    ) -> bool:
        """Handles messages until `receive` gives None, or else until the server stops.

        Then the last words are flushed, and the result is True.
        """
        async with asyncio.TaskGroup() as tasks:
            decoding = tasks.create_task(session.run())
            stopping = tasks.create_task(self.stopping.wait())
            while not stopping.done():
                receiving = tasks.create_task(_awaited(receive))
                await asyncio.wait([receiving, stopping], return_when=asyncio.FIRST_COMPLETED)
                if receiving.cancel() or (message := receiving.result()) is None:
                    break
                await handle(message)
            if is_stopping := not stopping.cancel():
                await session.flush()
            decoding.cancel()
        return is_stopping


async def _awaited(call: Callable[[], Awaitable[T]]) -> T:
    return await call()
