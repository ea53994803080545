"""The open live connections of every protocol: their limit, their sessions and their end."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from earful.errors import (
    AudioError,
    EarfulError,
    QueueFullError,
    UnavailableError,
    UploadStalledError,
)
from earful.live.session import LiveSession
from earful.request.settings import ServerSettings

T = TypeVar("T")

STOPPING = "the server is shutting down"


class LiveConnections:
    def __init__(self, settings: ServerSettings) -> None:
        self.stopping = asyncio.Event()
        self._settings = settings
        self._clients: list[str] = []  # one entry for each connection

    @property
    def count(self) -> int:
        return len(self._clients)

    @contextlib.contextmanager
    def slot(self, client: str) -> Iterator[None]:
        """A client with no connection gets one past the limit, so nobody can lock it out."""
        limit = self._settings.max_connections
        if self.count >= (limit if client in self._clients else 2 * limit):
            raise QueueFullError(f"{self.count} live connections are open (--max-connections)")
        self._clients.append(client)
        try:
            yield
        finally:
            self._clients.remove(client)

    async def converse(
        self,
        session: LiveSession,
        receive: Callable[[], Awaitable[T | None]],
        handle: Callable[[T], Awaitable[None]],
    ) -> EarfulError | None:
        """Handles messages until the client leaves, which `receive` tells by giving None.

        If the server ends the connection instead, the last words are sent first, and the result
        is the reason to give the client.
        """
        idle_s = self._settings.idle_timeout
        reason: EarfulError | None = None
        async with session.running(), asyncio.TaskGroup() as tasks:
            stopping = tasks.create_task(self.stopping.wait())
            while not stopping.done():
                receiving = tasks.create_task(_awaited(receive))
                ended, _ = await asyncio.wait(
                    [receiving, stopping],
                    timeout=idle_s or None,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                if not ended:
                    reason = UploadStalledError(f"nothing came for {idle_s:g} s (--idle-timeout)")
                if receiving.cancel() or (message := receiving.result()) is None:
                    break
                await handle(message)
            if not stopping.cancel():
                reason = UnavailableError(STOPPING)
            if reason:
                with contextlib.suppress(AudioError):  # a container that was cut in its header
                    await session.finish("shutdown" if self.stopping.is_set() else "timeout")
        return reason


async def _awaited(call: Callable[[], Awaitable[T]]) -> T:
    return await call()
