"""Serves clients whose base URL lacks /v1, or has it once too often."""

import re

from starlette.types import ASGIApp, Receive, Scope, Send

from earful.request.settings import ServerSettings

_VERSIONS = re.compile(r"^(?:/+v1)*/+")
_VERSIONED = re.compile(r"/(?:audio/trans(?:criptions|lations)|models|realtime|jobs|listen)(?:/|$)")
_UNVERSIONED = ("/asr", "/detect-language", "/health", "/load")


class BaseUrlRepair:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        prefix = self._settings.request_path
        if scope["path"].startswith(f"{prefix}/"):
            path = scope["path"].removeprefix(prefix)
            scope["path"] = prefix + self._repaired(path, scope.get("method"))
        await self._app(scope, receive, send)

    def _repaired(self, path: str, method: str | None) -> str:
        bare, inference_path = _VERSIONS.sub("/", path), self._settings.inference_path
        may_be_file = self._settings.public and method in ("GET", "HEAD")
        if path == inference_path or may_be_file:
            return path
        if _VERSIONED.match(bare):
            return f"/v1{bare}"
        return bare if bare in (*_UNVERSIONED, inference_path) else path
