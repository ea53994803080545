"""Gathers a caller's small audio packets, since a few cost little more to parse than one does.

A read from the socket that is as long as the audio packet before it is taken for another one. Any
other read, such as a commit, is parsed at once, together with all that has waited.
"""

import asyncio
from typing import Any

from starlette.types import Scope
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

_EXTENSION = "earful.packet_batches"
_LONGEST_BATCH_S = 0.09  # of audio
_LONGEST_WAIT_S = 0.12  # if no more packets come
_LARGEST_PACKET_BYTES = 16 << 10


def let_packets_wait(scope: Scope, packet_s: float, slack_s: float) -> None:
    """Call it after each message. `packet_s` is how much audio that held, which may be none."""
    count = int(min(slack_s, _LONGEST_BATCH_S) / packet_s) if packet_s > 0 else 0
    scope["extensions"][_EXTENSION]["packets"] = count


class BatchingProtocol(WebSocketsSansIOProtocol):
    _last_read_bytes = 0
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._waiting: list[bytes] = []
        self._room: dict[Any, Any] = {"packets": 0}  # the app says how many may wait

    async def run_asgi(self) -> None:
        self.scope["extensions"][_EXTENSION] = self._room
        await super().run_asgi()

    def data_received(self, data: bytes) -> None:
        is_packet = len(data) == self._last_read_bytes <= _LARGEST_PACKET_BYTES
        self._last_read_bytes = len(data)
        self._waiting.append(data)
        if not is_packet or len(self._waiting) > self._room["packets"]:
            self._parse_waiting()
        elif not self._timer:
            self._timer = self.loop.call_later(_LONGEST_WAIT_S, self._parse_waiting)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def _parse_waiting(self) -> None:
        if self._timer:
            self._timer.cancel()
        data, self._waiting, self._timer = b"".join(self._waiting), [], None
        self._room["packets"] = 0
        super().data_received(data)
