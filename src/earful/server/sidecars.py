"""What runs beside the HTTP server on its event loop: the jobs, and the Wyoming listener."""

import asyncio
import functools
import importlib.util
import logging
import socket
from concurrent.futures import Future

from earful.errors import OptionError
from earful.server.http.listening import is_private, listen
from earful.server.http.service import Service

log = logging.getLogger(__name__)


class Sidecars:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._wyoming = _listen_for_wyoming(service)
        self._wyoming_server: asyncio.Server | None = None
        self._jobs: asyncio.Task[None] | None = None

    async def start(self, loading: "Future[None]") -> None:
        async def run_jobs() -> None:
            await asyncio.wait([loaded := asyncio.wrap_future(loading)])
            if not loaded.exception():
                await self._service.jobs.run()

        self._jobs = asyncio.create_task(run_jobs())
        if self._wyoming:
            from earful.server.api.wyoming import serve_client

            serve = functools.partial(serve_client, self._service)
            limit = self._service.settings.max_field
            self._wyoming_server = await asyncio.start_server(
                serve, sock=self._wyoming, limit=limit
            )

    def stop(self) -> bool:
        """Tells whether they have stopped. Jobs need no grace, since they resume."""
        if self._wyoming_server:
            self._wyoming_server.close()
        if self._jobs and not self._jobs.cancelling():
            self._jobs.cancel()
        return self._jobs is None or self._jobs.done()


def _listen_for_wyoming(service: Service) -> socket.socket | None:
    settings = service.settings
    if settings.wyoming_port is None:
        return None
    if not importlib.util.find_spec("wyoming"):
        raise OptionError("--wyoming-port needs the wyoming extra: pip install '.[wyoming]'")
    listener = listen(settings.wyoming_host or settings.host, settings.wyoming_port)
    log.info("Wyoming is listening on port %d", listener.getsockname()[1])
    if not is_private(listener):
        log.warning("Wyoming has no keys: anyone who can reach its port may use it")
    return listener
