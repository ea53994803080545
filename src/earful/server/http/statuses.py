"""The one place where errors become HTTP replies."""

from collections.abc import Container
from typing import Any

from starlette.responses import JSONResponse, PlainTextResponse, Response

from earful import errors
from earful.formats import deepgram

# A route with one of these tags words its errors as that server does.
WHISPER_SERVER_TAG = "whisper-server"
ASR_TAG = "whisper-asr-webservice"
DEEPGRAM_TAG = "Deepgram"
RETRY_AFTER = {"retry-after": "2"}
_STATUSES: dict[type, tuple[int, str | None]] = {
    errors.OptionError: (400, "invalid_value"),
    errors.AudioError: (400, "invalid_audio"),
    errors.ModelError: (400, "invalid_model"),
    errors.CallError: (400, "download_failed"),
    errors.KeyRequiredError: (401, "invalid_api_key"),
    errors.ForbiddenError: (403, "forbidden"),
    errors.NotFoundError: (404, "not_found"),
    errors.UploadStalledError: (408, "upload_stalled"),
    errors.NotReadyError: (409, "no_result"),
    errors.TooLargeError: (413, "too_large"),
    errors.QueueFullError: (429, "queue_full"),
    errors.ClientGoneError: (499, "client_gone"),
    errors.UnavailableError: (503, "unavailable"),
    errors.DeadlineError: (504, "timeout"),
    errors.DiskFullError: (507, "disk_full"),
    errors.EarfulError: (500, None),
}
_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    408: {"connection": "close"},
    429: RETRY_AFTER,
    503: RETRY_AFTER,
    504: {"x-should-retry": "false"},  # the same work would time out again
}


def status_of(error: errors.EarfulError) -> int:
    return _status_and_code(error)[0]


def _status_and_code(error: errors.EarfulError) -> tuple[int, str | None]:
    return next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)


def envelope(error: errors.EarfulError) -> dict[str, Any]:
    """The error as OpenAI's API words one."""
    status, code = _status_and_code(error)
    if status == 404 and error.param == "model":
        code = "model_not_found"
    kind = "server_error" if status >= 500 else "invalid_request_error"
    message = error.message.encode(errors="replace").decode()
    return {"error": {"message": message, "type": kind, "param": error.param, "code": code}}


def error_response(
    error: errors.EarfulError, route_tags: Container[str] = (), request_id: str = ""
) -> Response:
    status, body = status_of(error), envelope(error)
    if ASR_TAG in route_tags:  # Bazarr never reads the status, and would take JSON for a result
        return PlainTextResponse(
            f"error: {body['error']['message']}\n", status, _HEADERS.get(status)
        )
    if DEEPGRAM_TAG in route_tags:
        body = deepgram.failure(
            body["error"]["code"] or "error", body["error"]["message"], request_id
        )
    if WHISPER_SERVER_TAG in route_tags:
        body = {"error": body["error"]["message"]}
    return JSONResponse(body, status, _HEADERS.get(status))
