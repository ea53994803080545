"""What /metrics reports."""

from collections.abc import Callable

import prometheus_client as prometheus

from earful.server.http.exchange import Exchange

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(f"earful_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, buckets: tuple[float, ...]) -> prometheus.Histogram:
            return prometheus.Histogram(
                f"earful_{name}", meaning, buckets=buckets, registry=registry
            )

        self._requests = counter("requests", "Requests by outcome", "route", "status")
        self._audio = counter("audio_seconds", "Audio transcribed")
        self._compute = counter("compute_seconds", "Worker time spent on requests")
        self._latency = histogram(
            "request_seconds", "Arrival to reply, of transcriptions", _SECONDS
        )
        self._queueing = histogram("queue_seconds", "End of upload to first step", _SECONDS)
        self.batch_size = histogram("batch_size", "Windows in each step", (1, 2, 4, 8, 16, 32, 64))

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        prometheus.Gauge(f"earful_{name}", meaning, registry=self._registry).set_function(read)

    def record(self, route: str, status: int, exchange: Exchange, total_s: float) -> None:
        self._requests.labels(route, status).inc()
        self._audio.inc(exchange.audio_s)
        self._compute.inc(exchange.account.compute_s)
        if exchange.queued_at_s is not None:
            self._latency.observe(total_s)
            self._queueing.observe(exchange.queue_s)

    def exposition(self) -> bytes:
        return prometheus.generate_latest(self._registry)
