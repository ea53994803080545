"""Puts the routes together behind the gate."""

from typing import Any

import prometheus_client
from fastapi import APIRouter, Depends, FastAPI, Request, Response, WebSocket
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.staticfiles import StaticFiles

from earful.errors import NotFoundError, quoted
from earful.server.api import asr as asr_routes
from earful.server.api import jobs as job_routes
from earful.server.api import whisper_cpp as whisper_cpp_routes
from earful.server.api.deepgram import flux, listen
from earful.server.api.deepgram import routes as deepgram_routes
from earful.server.api.mistral import realtime as mistral
from earful.server.api.openai import routes as openai_routes
from earful.server.api.realtime import connection, secrets
from earful.server.http import access, statuses
from earful.server.http.base_urls import BaseUrlRepair
from earful.server.http.exchange import Exchange
from earful.server.http.gate import Gate
from earful.server.http.service import Service
from earful.server.web import page
from earful.server.web import routes as page_routes
from earful.version import VERSION

_open = APIRouter(tags=["operations"])
_keyed = APIRouter(tags=["operations"])


@_open.get("/health", responses={503: {"description": "Loading, stopping or broken."}})
async def health(request: Request) -> Response:
    """Whether the server can take work. It needs no key."""
    if trouble := Service.of(request).trouble():
        return JSONResponse(trouble, 503, statuses.RETRY_AFTER)
    return JSONResponse({"status": "ok"})


@_keyed.get("/metrics", response_class=Response)
async def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    exposition = Service.of(request).metrics.exposition()
    return Response(exposition, media_type=prometheus_client.CONTENT_TYPE_LATEST)


@_keyed.get("/openapi.json", include_in_schema=False)
async def openapi(request: Request) -> Any:
    return request.app.openapi()


def make_app(service: Service) -> FastAPI:
    settings = service.settings
    # FastAPI's own documentation pages load scripts from a CDN.
    app = FastAPI(title="Earful", version=VERSION, openapi_url=None)
    app.state.service, app.state.grants = service, secrets.Grants()
    app.add_middleware(BaseUrlRepair, settings=settings)
    app.add_middleware(Gate, service=service)
    app.add_exception_handler(HTTPException, _no_such_route)
    app.include_router(_open, prefix=settings.request_path)
    app.add_route(f"{settings.request_path}/health", health, methods=["HEAD"], name="health")
    app.include_router(asr_routes.status_router)  # Bazarr asks at the root, whatever the prefix
    whisper_cpp = whisper_cpp_routes.make_router(settings.inference_path)
    # If --inference-path names an OpenAI route, that route answers: it reads the same fields.
    for router in (
        _keyed,
        openai_routes.router,
        job_routes.router,
        secrets.router,
        whisper_cpp,
        asr_routes.router,
    ):
        app.include_router(router, prefix=settings.request_path, dependencies=[Depends(_check_key)])
    # These check the key themselves.
    for router in (each.router for each in (connection, deepgram_routes, listen, flux, mistral)):
        app.include_router(router, prefix=settings.request_path)
    app.add_api_websocket_route("/{path:path}", _no_such_socket)
    if settings.public:
        app.mount(settings.request_path or "/", StaticFiles(directory=settings.public, html=True))
    else:
        keyed = [Depends(_check_key)]
        app.include_router(page_routes.router, prefix=settings.request_path, dependencies=keyed)
        app.include_router(page.router, prefix=settings.request_path)
    return app


async def _check_key(request: HTTPConnection) -> None:
    """Also names the client. No route declares a body, so this runs before the body is read."""
    Exchange.of(request).account.client = access.client_of(request, Service.of(request).settings)


async def _no_such_socket(socket: WebSocket) -> None:
    raise NotFoundError(f"there is no WebSocket route {quoted(socket.scope['path'])}")


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    missing = NotFoundError(f"there is no route {request.method} {quoted(request.scope['path'])}")
    return JSONResponse(statuses.envelope(missing), error.status_code, error.headers)
