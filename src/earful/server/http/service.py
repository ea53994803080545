"""The state that every route shares: models, defaults, and the requests under way."""

import asyncio
import importlib.util
from dataclasses import dataclass, field, replace

from starlette.requests import HTTPConnection

from earful.errors import DeadlineError, OptionError, UnavailableError
from earful.jobs.runner import Runner
from earful.pipeline.settling import Settled, for_live, settle
from earful.pools.lineup import Lineup
from earful.pools.opening import open_model
from earful.pools.registry import Registry
from earful.pools.residency import Resident
from earful.request.options import WITHOUT_SPEAKERS, Options
from earful.request.settings import (
    ClusterSettings,
    EngineSettings,
    JobSettings,
    MemorySettings,
    ServerSettings,
)
from earful.request.whisper_cpp import WhisperCppOptions
from earful.server.http.admission import Admission
from earful.server.http.exchange import Exchange
from earful.server.http.live_connections import STOPPING, LiveConnections
from earful.server.http.metrics import Metrics
from earful.speakers.loading import open_voice_models


@dataclass(frozen=True)
class Configuration:
    models: tuple[str, ...]
    server: ServerSettings
    engine: EngineSettings
    options: Options
    whisper_cpp: WhisperCppOptions
    jobs: JobSettings
    cluster: ClusterSettings
    fetches_voice_models: bool = False
    on_demand: tuple[str, ...] = ()
    memory: MemorySettings = field(default_factory=MemorySettings)


class Service:
    def __init__(self, configuration: Configuration) -> None:
        self.configuration = configuration
        self.settings = configuration.server
        self.metrics = metrics = Metrics()
        if configuration.cluster.ray and not importlib.util.find_spec("ray"):
            raise OptionError("--ray needs the ray extra: pip install '.[ray]'")
        self.models = models = Registry(self._open_model, configuration.memory)
        self.jobs = Runner(configuration.jobs, self.settings, configuration.engine, models)
        self.live = LiveConnections(self.settings)
        self.is_stopping = False
        self.admission = admission = Admission(self.settings)
        gauge = metrics.gauge
        gauge("uploads", "Requests still sending their body", lambda: len(admission.uploading))
        gauge("queue_depth", "Requests that no worker has started", lambda: len(admission.waiting))
        gauge("requests_running", "Requests started", lambda: len(admission.running))
        gauge("windows_waiting", "Windows queued", lambda: sum(p.waiting for p in models.pools))
        gauge("windows_running", "Windows in batches", lambda: sum(p.running for p in models.pools))
        gauge("models_in_memory", "Models that are loaded", lambda: models.loaded_count)
        gauge("live_connections", "WebSocket and Wyoming clients", lambda: self.live.count)
        gauge("jobs_running", "Jobs under way", lambda: self.jobs.running)

    def load_models(self) -> None:
        configuration = self.configuration
        if configuration.fetches_voice_models:
            open_voice_models(configuration.engine.speaker_model, may_download=True)
        self.models.load_all(configuration.models, configuration.on_demand)

    def _open_model(self, model: str, resident: Resident) -> Lineup:
        engine, cluster = self.configuration.engine, self.configuration.cluster
        return open_model(model, engine, self.metrics.batch_size.observe, cluster, resident)

    @staticmethod
    def of(request: HTTPConnection) -> "Service":
        service: Service = request.app.state.service
        return service

    def trouble(self) -> dict[str, str] | None:
        """Why the server cannot take work, in the shape of /health's reply."""
        if self.is_stopping:
            return {"status": "shutting down"}
        if not self.models.served:
            return {"status": "loading model"}
        failures = [served.lineup.failure for served in self.models.served if served.lineup.failure]
        return {"status": "engine failed", "error": failures[0]} if failures else None

    @property
    def live_defaults(self) -> Options:
        """Speakers delay the text, so a live client gets them only if it asks for them itself."""
        return replace(self.configuration.options, **WITHOUT_SPEAKERS)

    def settle_live(self, model: str | None, asked: Options, detects_turns: bool) -> Settled:
        return settle(for_live(asked, detects_turns), self.models.find(model).lineup.capabilities)

    def check_ready(self) -> None:
        if self.is_stopping:
            raise UnavailableError(STOPPING)
        self.models.find(None)  # refuses while the first model loads

    def admit(self, exchange: Exchange, needs_engine: bool = True) -> None:
        """Gives a request a place, before any of its body is read."""
        self.check_ready()
        failures = [served.lineup.failure for served in self.models.served]
        if needs_engine and all(failures):
            raise UnavailableError(f"{failures[0]}; the model is being reloaded")
        self.admission.admit(exchange)

    def set_deadline(self, exchange: Exchange) -> None:
        if timeout_s := self.settings.request_timeout:
            late = DeadlineError(f"the request took more than {timeout_s:g} s (--request-timeout)")
            timer = asyncio.get_running_loop().call_later(timeout_s, exchange.abort, late)
            exchange.cleanup.callback(timer.cancel)

    def stop(self, spare_started: bool) -> None:
        self.is_stopping = True
        self.live.stop()
        for exchange in self.admission.exchanges:
            if not (spare_started and exchange.has_started):
                exchange.abort(UnavailableError(STOPPING))
