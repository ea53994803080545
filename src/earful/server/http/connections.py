"""Accepts HTTP connections, and ends those that hold a descriptor without sending a request.

uvicorn has no timeout for headers, and does not see a connection until its TLS handshake is done.
So the accepting is ours, and each connection is then handed to uvicorn's protocol.
"""

import asyncio
import contextlib
import errno
import itertools
import logging
import socket
import sys

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from earful.request.settings import ServerSettings

log = logging.getLogger(__name__)

KEEP_ALIVE_S = 75  # longer than clients and proxies keep an idle connection
_WANTED_DESCRIPTORS = 65_536
_MAX_IDLE = 2048
_MAX_IDLE_WITH_TLS = 300  # asyncio gives each TLS connection a buffer of 256 KiB
_ACCEPTS_IN_A_ROW = 16
_PAUSE_AFTER_ERROR_S = 0.05


class Connections:
    """A connection is idle while it has no request under way, or does not read its reply."""

    def __init__(
        self, config: uvicorn.Config, state: ServerState, settings: ServerSettings
    ) -> None:
        self.config, self.state, self.settings = config, state, settings
        most = _MAX_IDLE_WITH_TLS if config.ssl else _MAX_IDLE
        self._max_idle = min(most, _raise_descriptor_limit() // 2)
        self._idle_by_host: dict[str, dict[_Connection, None]] = {}  # oldest first
        self._idle_count = 0
        self._opening: set[asyncio.Task[None]] = set()

    async def accept_from(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        for count in itertools.count(1):
            try:
                accepted, address = await asyncio.get_running_loop().sock_accept(listener)
            except OSError as error:
                if error.errno != errno.ECONNABORTED:
                    log.warning("cannot accept a connection: %s", error.strerror)
                    for _ in range(min(_ACCEPTS_IN_A_ROW, self._idle_count)):
                        self._shed_one()
                    await asyncio.sleep(_PAUSE_AFTER_ERROR_S)
                continue
            if self._idle_count >= self._max_idle:
                log.warning("%d connections are idle, so the oldest is closed", self._max_idle)
                self._shed_one()
            task = asyncio.create_task(_Connection(self, accepted, address[0]).open())
            self._opening.add(task)
            task.add_done_callback(self._opening.discard)
            if count % _ACCEPTS_IN_A_ROW == 0:  # `sock_accept` does not yield while more wait
                await asyncio.sleep(0)

    def mark(self, connection: "_Connection", is_idle: bool) -> None:
        own = self._idle_by_host.pop(connection.host, {})
        self._idle_count += is_idle - (connection in own)
        own.pop(connection, None)
        if is_idle:
            own[connection] = None
        if own:
            self._idle_by_host[connection.host] = own

    def _shed_one(self) -> None:
        """Closes the oldest idle connection of the address that has most."""
        most = max(self._idle_by_host.values(), key=len)
        next(iter(most)).hang_up()


# h11, because httptools loses the body of a request that offers `Upgrade: h2c`.
class _Connection(H11Protocol):
    def __init__(self, all_: Connections, accepted: socket.socket, host: str) -> None:
        super().__init__(all_.config, all_.state, {})
        self.host = host
        self._all, self._socket = all_, accepted
        self._deadline: asyncio.TimerHandle | None = None
        self._idle_for(all_.settings.header_timeout)

    async def open(self) -> None:
        try:
            await self.loop.connect_accepted_socket(lambda: self, self._socket, ssl=self.config.ssl)
        except OSError:  # the TLS handshake failed, and asyncio closes the socket
            self._stop_idling()

    def hang_up(self) -> None:
        """Whatever reads the socket, TLS or HTTP, sees its end and closes it."""
        self._stop_idling()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def data_received(self, data: bytes) -> None:
        was_refused = self.conn.their_state is h11.SEND_BODY and not self._is_serving()
        super().data_received(data)
        if self._deadline is None:
            return
        left_s, settings = self._deadline.when() - self.loop.time(), self._all.settings
        if self._is_serving():
            self._stop_idling()
        elif was_refused:
            # Many clients send their whole body before they read the refusal, so they may go on.
            self._idle_for(min(KEEP_ALIVE_S, left_s + settings.seconds_earned_by(len(data))))
        elif left_s > settings.header_timeout:  # the next request has begun
            self._idle_for(settings.header_timeout)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if not self._is_serving():
            self._idle_for(KEEP_ALIVE_S)

    def handle_websocket_upgrade(self, event: h11.Request) -> None:
        self._stop_idling()
        super().handle_websocket_upgrade(event)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._all.mark(self, is_idle=True)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._all.mark(self, is_idle=self._deadline is not None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_idling()
        super().connection_lost(exc)

    def _is_serving(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _idle_for(self, seconds: float) -> None:
        self._stop_idling()
        self._deadline = self.loop.call_later(seconds, self._time_out)
        self._all.mark(self, is_idle=True)

    def _stop_idling(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = None
        self._all.mark(self, is_idle=False)

    def _time_out(self) -> None:
        if self.flow and self.flow.write_paused:  # a long reply is still on its way
            self._idle_for(KEEP_ALIVE_S)
        else:
            self.hang_up()


def _raise_descriptor_limit() -> int:
    """Returns the limit. The usual 1,024 is that low only for programs that use select()."""
    if sys.platform == "win32":
        return 512  # what select() takes there
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else hard
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
