"""The state that every route shares: models, defaults, and the requests under way."""

import asyncio
from dataclasses import dataclass

from starlette.requests import HTTPConnection

from earful.compat import WhisperCppOptions
from earful.errors import DeadlineError, QueueFullError, UnavailableError
from earful.options import Options
from earful.pools.registry import Registry
from earful.server.exchange import Exchange
from earful.server.metrics import Metrics
from earful.settings import EngineSettings, ServerSettings
from earful.transcriber import open_pool

_STOPPING = "the server is shutting down"


@dataclass(frozen=True)
class Configuration:
    models: tuple[str, ...]
    server: ServerSettings
    engine: EngineSettings
    options: Options
    whisper_cpp: WhisperCppOptions


class Service:
    def __init__(self, configuration: Configuration) -> None:
        self.configuration = configuration
        self.settings = configuration.server
        self.metrics = metrics = Metrics()
        self.models = Registry(
            lambda name: open_pool(name, configuration.engine, metrics.batch_size.observe)
        )
        self.is_stopping = False
        self.exchanges: set[Exchange] = set()  # those that were admitted
        for name, meaning, read in (
            ("queue_depth", "Requests that no worker has started", lambda: self.waiting),
            ("requests_running", "Requests started", lambda: len(self.exchanges) - self.waiting),
            (
                "windows_waiting",
                "Windows queued",
                lambda: sum(p.waiting for p in self.models.pools),
            ),
            (
                "windows_running",
                "Windows in batches",
                lambda: sum(p.running for p in self.models.pools),
            ),
            ("models_in_memory", "Models served or still in use", lambda: len(self.models.pools)),
        ):
            metrics.gauge(name, meaning, read)

    @staticmethod
    def of(request: HTTPConnection) -> "Service":
        service: Service = request.app.state.service
        return service

    @property
    def waiting(self) -> int:
        return sum(not exchange.has_started for exchange in self.exchanges)

    def trouble(self) -> dict[str, str] | None:
        """Why the server cannot take work, in the shape of /health's reply."""
        if self.is_stopping:
            return {"status": "shutting down"}
        if not self.models.served:
            return {"status": "loading model"}
        failures = [served.pool.failure for served in self.models.served if served.pool.failure]
        return {"status": "engine failed", "error": failures[0]} if failures else None

    def admit(self, exchange: Exchange) -> None:
        """Gives a request a place, before any of its body is read."""
        settings = self.settings
        if self.is_stopping:
            raise UnavailableError(_STOPPING)
        self.models.find(None)  # refuses while the first model loads
        if self.waiting >= settings.max_queue:
            raise QueueFullError(f"{settings.max_queue} requests are already waiting (--max-queue)")
        self.exchanges.add(exchange)
        exchange.cleanup.callback(self.exchanges.remove, exchange)

    def set_deadline(self, exchange: Exchange) -> None:
        if timeout_s := self.settings.request_timeout:
            late = DeadlineError(f"the request took more than {timeout_s:g} s (--request-timeout)")
            timer = asyncio.get_running_loop().call_later(timeout_s, exchange.abort, late)
            exchange.cleanup.callback(timer.cancel)

    def stop(self, spare_started: bool) -> None:
        self.is_stopping = True
        for exchange in self.exchanges:
            if not (spare_started and exchange.has_started):
                exchange.abort(UnavailableError(_STOPPING))
