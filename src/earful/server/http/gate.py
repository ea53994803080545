"""What every request passes through: its id, CORS, errors, the log line and the metrics."""

import logging
import re
import time
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earful.errors import EarfulError, quoted
from earful.server.http import access, statuses
from earful.server.http.exchange import Exchange
from earful.server.http.service import Service

log = logging.getLogger("earful.request")

_POLLED_ROUTES = ("health", "metrics", "job", "page_file", "page_state")
_JOB_SECRET = re.compile("(?<=job_[0-9a-f]{8})[0-9a-f]+")  # a whole id would unlock the transcript


class Gate:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, exchange = HTTPConnection(scope), Exchange(scope)

        async def reply(message: Message) -> None:
            if message["type"].endswith(("http.response.start", "websocket.accept")):
                exchange.status = message.get("status", 101)
                message["headers"] = message.get("headers") or []
                MutableHeaders(scope=message).update(self._headers(request, exchange))
            await send(message)
            if message["type"] == "http.response.body" and not message.get("more_body"):
                exchange.is_answered = True

        failure = None
        try:
            await exchange.handle(self._handle(request, receive, reply))
        except EarfulError as error:
            # The error's traceback would keep the request's audio in memory.
            failure = error.with_traceback(None)
        except Exception:
            log.exception("request %s failed", exchange.id)
            failure = EarfulError(f"internal error; the server's log has it under {exchange.id}")
        if failure:
            await self._report(failure, request, exchange, receive, reply)
        self._record(request, exchange, failure)

    async def _handle(self, request: HTTPConnection, receive: Receive, reply: Send) -> None:
        access.check_origin(request, self._service.settings)
        is_preflight = request.scope.get("method") == "OPTIONS"
        app = Response(status_code=204) if is_preflight else self._app
        await app(request.scope, receive, reply)

    def _headers(self, request: HTTPConnection, exchange: Exchange) -> dict[str, str]:
        elapsed_ms = round(1000 * (time.monotonic() - exchange.arrived_at_s))
        headers = access.cors_headers(request, self._service.settings)
        if models := exchange.models_run:  # a folder's name may hold any character
            names = (quote(name, safe="/:", errors="replace") for name in models)
            headers["x-earful-model"] = ", ".join(names)
        return headers | {
            "x-request-id": exchange.id,
            "openai-processing-ms": str(elapsed_ms),
            "x-content-type-options": "nosniff",
        }

    async def _report(
        self,
        error: EarfulError,
        request: HTTPConnection,
        exchange: Exchange,
        receive: Receive,
        reply: Send,
    ) -> None:
        if exchange.status is None:
            tags = getattr(request.scope.get("route"), "tags", exchange.tags)
            response = statuses.error_response(error, tags, exchange.id)
            await response(request.scope, receive, reply)
        elif exchange.event_frame and not exchange.is_answered:
            event = {"type": "error"} | statuses.envelope(error)
            await reply({"type": "http.response.body", "body": exchange.event_frame(event)})

    def _record(
        self, request: HTTPConnection, exchange: Exchange, failure: EarfulError | None
    ) -> None:
        status = statuses.status_of(failure) if failure else exchange.status or 500
        route = getattr(request.scope.get("route"), "name", None) or "other"
        total_s = time.monotonic() - exchange.arrived_at_s
        self._service.metrics.record(route, status, exchange, total_s)
        fields = {
            "id": exchange.id,
            "method": request.scope.get("method", "GET"),
            "path": _JOB_SECRET.sub("...", quoted(request.scope["path"], 200)[1:-1]),
            "status": status,
            **({"model": ", ".join(exchange.models_run)} if exchange.models_run else {}),
            "audio_s": round(exchange.audio_s, 3),
            "queue_s": round(exchange.queue_s, 3),
            "compute_s": round(exchange.account.compute_s, 3),
            "total_s": round(total_s, 3),
        } | ({"error": _JOB_SECRET.sub("...", failure.message)} if failure else {})
        level = logging.DEBUG if route in _POLLED_ROUTES else logging.INFO
        log.log(level, "request", extra={"fields": fields})
