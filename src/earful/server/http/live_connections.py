"""The open live connections of every protocol: their limit, their sessions and their end."""

import asyncio
import contextlib
import itertools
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
_MESSAGES_A_TURN = 16  # those that are already here would never let other connections run


class LiveConnections:
    def __init__(self, settings: ServerSettings) -> None:
        self.is_stopping = False
        self._settings = settings
        self._clients: list[str] = []  # one entry for each connection
        self._limits: set[asyncio.Timeout] = set()  # of those that wait for a message

    @property
    def count(self) -> int:
        return len(self._clients)

    def stop(self) -> None:
        self.is_stopping = True
        for limit in self._limits:
            if not limit.expired():
                limit.reschedule(0)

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
        async with session.running():
            for count in itertools.count(1):
                try:
                    message = await self._in_time(receive)
                except TimeoutError:
                    break
                if message is None:
                    return None
                await handle(message)
                if count % _MESSAGES_A_TURN == 0:
                    await asyncio.sleep(0)
            reason: EarfulError = UnavailableError(STOPPING)
            if not self.is_stopping:
                reason = UploadStalledError(f"nothing came for {idle_s:g} s (--idle-timeout)")
            with contextlib.suppress(AudioError):  # a container that was cut in its header
                await session.finish("shutdown" if self.is_stopping else "timeout")
        return reason

    async def _in_time(self, receive: Callable[[], Awaitable[T]]) -> T:
        """Raises TimeoutError if the client is idle for too long, or the server stops."""
        if self.is_stopping:
            raise TimeoutError
        async with asyncio.timeout(self._settings.idle_timeout or None) as limit:
            self._limits.add(limit)
            try:
                return await receive()
            finally:
                self._limits.remove(limit)
