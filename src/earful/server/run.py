"""The server's life: bind, load in the background, serve, drain."""

import asyncio
import contextlib
import gc
import logging
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import FrameType

import uvicorn

from earful.errors import OptionError, quoted
from earful.host.threads import in_background
from earful.request.settings import ServerSettings
from earful.server.app import make_app
from earful.server.http.connections import KEEP_ALIVE_S, Connections
from earful.server.http.listening import is_private, listen
from earful.server.http.packet_batches import BatchingProtocol
from earful.server.http.service import Configuration, Service
from earful.server.sidecars import Sidecars

log = logging.getLogger(__name__)

_LAST_REPLIES_S = 2.0  # the wait after the grace, in case a client does not read its 503
_QUIET_TICK_S = 0.9  # is added to uvicorn's tick of 0.1 s, which would keep an idle core awake


class _Server(uvicorn.Server):
    """Goes on accepting connections after a signal, so that it can answer them with 503."""

    def __init__(
        self,
        config: uvicorn.Config,
        listener: socket.socket,
        service: Service,
        sidecars: Sidecars,
        signals: list[int],
    ) -> None:
        super().__init__(config)
        self._listener = listener
        self._service = service
        self._sidecars = sidecars
        self._signals = signals
        self._grace_ends_s: float | None = None
        self._signalled = asyncio.Event()
        self.loading = in_background(service.load_models, "load")

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets=[])
        connections = Connections(self.config, self.server_state, self._service.settings)
        self._accepting = asyncio.create_task(connections.accept_from(self._listener))
        await self._sidecars.start(self.loading)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._signals.append(sig)
        asyncio.get_running_loop().call_soon_threadsafe(self._signalled.set)

    async def on_tick(self, counter: int) -> bool:
        if self.loading.done() and not (self._signals or self.loading.exception()):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._signalled.wait(), _QUIET_TICK_S)
        await super().on_tick(0)  # which renews the Date header
        service, now_s = self._service, time.monotonic()
        if not self._signals and not (self.loading.done() and self.loading.exception()):
            return False
        if self._grace_ends_s is None:
            log.info("shutting down")
            self._grace_ends_s = now_s + service.settings.shutdown_grace
        if len(self._signals) > 1:
            self._grace_ends_s = min(self._grace_ends_s, now_s)
        service.stop(spare_started=now_s < self._grace_ends_s)
        is_idle = self._sidecars.stop() and not (service.admission.exchanges or service.live.count)
        return is_idle or now_s > self._grace_ends_s + _LAST_REPLIES_S


def serve(
    configuration: Configuration, signals: list[int], announce: Callable[[str], None]
) -> None:
    """Runs until `signals` gets an entry. Raises if a model of the command line cannot load."""
    settings = configuration.server
    _check_folders(settings)
    service = Service(configuration)
    config = uvicorn.Config(
        make_app(service),
        loop="asyncio" if sys.platform == "win32" else "uvloop",
        ws=BatchingProtocol,
        ws_max_size=settings.max_message,
        ws_per_message_deflate=False,
        # We stop reading from a client that sends too fast, so we would miss its pongs too.
        ws_ping_timeout=None,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=bool(settings.trusted_proxy),
        forwarded_allow_ips=list(settings.trusted_proxy),
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=1,
        ssl_certfile=settings.ssl_certfile,
        ssl_keyfile=settings.ssl_keyfile,
    )
    try:
        config.load()
    except OSError as error:
        raise OptionError(f"cannot use --ssl-certfile and --ssl-keyfile: {error}") from None
    listener = listen(settings.host, settings.port)
    sidecars = Sidecars(service)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    scheme = "https" if settings.ssl_certfile else "http"
    announce(f"{scheme}://{host}:{listener.getsockname()[1]}{settings.request_path}")
    if not settings.api_key and not is_private(listener):
        log.warning(
            "listening beyond this machine with no --api-key: anyone who can reach it may use it"
        )
    # A full search for garbage stops every thread, and would spend most of its time on the
    # imported modules, which stay anyway. No model is loaded yet, so each can still be freed.
    gc.freeze()
    server = _Server(config, listener, service, sidecars, signals)
    server.run()
    if server.loading.done() and not signals:
        server.loading.result()


def _check_folders(settings: ServerSettings) -> None:
    for flag, folder in (("--tmp-dir", settings.tmp_dir), ("--public", settings.public)):
        if folder is not None and not Path(folder).is_dir():
            raise OptionError(f"{flag} {quoted(folder, 200)} is not a folder")
