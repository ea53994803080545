"""What runs beside the HTTP server on its event loop: jobs, Wyoming, and model repair."""

import asyncio
import functools
import importlib.util
import logging
import socket
from concurrent.futures import Future

from earful.errors import OptionError, quoted
from earful.host.threads import in_background
from earful.server.http.listening import is_private, listen
from earful.server.http.service import Service

log = logging.getLogger(__name__)

_WATCH_EVERY_S = 1.0
_LONGEST_REPAIR_PAUSE_S = 60.0


class Sidecars:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._wyoming = _listen_for_wyoming(service)
        self._wyoming_server: asyncio.Server | None = None
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self, loading: "Future[None]") -> None:
        async def run_jobs() -> None:
            await asyncio.wait([loaded := asyncio.wrap_future(loading)])
            if not loaded.exception():
                await self._service.jobs.run()

        self._tasks = [asyncio.create_task(run_jobs()), asyncio.create_task(self._repair_models())]
        if self._wyoming:
            from earful.server.api.wyoming import serve_client

            serve = functools.partial(serve_client, self._service)
            limit = self._service.settings.max_field
            self._wyoming_server = await asyncio.start_server(
                serve, sock=self._wyoming, limit=limit
            )

    def stop(self) -> bool:
        """Stops the sidecars, and tells whether all have ended. Jobs resume at the next start."""
        if self._wyoming_server:
            self._wyoming_server.close()
        for task in self._tasks:
            if not task.cancelling():
                task.cancel()
        return all(task.done() for task in self._tasks)

    async def _repair_models(self) -> None:
        models, pause_s = self._service.models, _WATCH_EVERY_S
        while True:
            await asyncio.sleep(pause_s)
            is_still_broken = False
            for failed in [served for served in models.served if served.lineup.failure]:
                repairing = in_background(functools.partial(models.repair, failed), "repair")
                try:
                    await asyncio.wrap_future(repairing)
                    self._service.jobs.reconsider()
                except Exception as error:
                    log.error("%s still does not work: %s", quoted(failed.name), error)
                    is_still_broken = True
            longer_s = min(2 * pause_s, _LONGEST_REPAIR_PAUSE_S)
            pause_s = longer_s if is_still_broken else _WATCH_EVERY_S


def _listen_for_wyoming(service: Service) -> socket.socket | None:
    settings = service.settings
    if settings.wyoming_port is None:
        return None
    if not importlib.util.find_spec("wyoming"):
        raise OptionError("--wyoming-port needs the wyoming extra: pip install '.[wyoming]'")
    listener = listen(settings.wyoming_host or settings.host, settings.wyoming_port)
    log.info("Wyoming is listening on port %d", listener.getsockname()[1])
    if not (is_private(listener) or settings.wyoming_allow):
        who = "only this machine" if settings.api_key else "anyone who can reach its port"
        log.warning("Wyoming has no keys: %s may use it, unless --wyoming-allow is given", who)
    return listener
