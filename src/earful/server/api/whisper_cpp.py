"""whisper-server's routes."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, Request, Response

from earful.errors import OptionError
from earful.formats import whisper_cpp
from earful.formats.openai import Reply
from earful.host.threads import in_background
from earful.request.fields import Declared, declare
from earful.request.options import Options
from earful.request.whisper_cpp import WhisperCppOptions
from earful.server.api import schema
from earful.server.api.intake import Intake
from earful.server.body.upload import read_form
from earful.server.http import access
from earful.server.http.exchange import Exchange
from earful.server.http.service import Service
from earful.server.http.statuses import WHISPER_SERVER_TAG


@dataclass(frozen=True, kw_only=True)
class _InferenceFields(Declared):
    response_format: Literal[
        "json", "text", "srt", "vtt", "tsv", "markdown", "docx", "verbose_json"
    ] = declare("json", "Shape of the reply.")


@dataclass(frozen=True, kw_only=True)
class _Duration(Declared):
    duration: int | None = declare(None, "The same as duration_ms.", low=0)


@dataclass(frozen=True, kw_only=True)
class _LoadFields(Declared):
    model: str = declare("", "A path on the server, a short name or a hub id.")


def make_router(inference_path: str) -> APIRouter:
    router = APIRouter(tags=[WHISPER_SERVER_TAG])
    operation = schema.audio_operation(_InferenceFields, _Duration, Options, WhisperCppOptions)
    router.post(inference_path, openapi_extra=operation)(inference)
    router.post("/load", openapi_extra=schema.form_operation(_LoadFields))(load)
    return router


async def inference(request: Request) -> Response:
    """Transcribes a recording, in whisper-server's reply shapes."""
    intake = await Intake.of(request)
    asked = (intake.form.text("response_format") or "").lower()
    is_known = asked in (*whisper_cpp.MEDIA_TYPES, *whisper_cpp.OWN_FORMATS)
    format = asked if is_known else "json"  # as whisper-server does
    intake.form.accept("debug_mode")  # it only changes whisper-server's console
    extra = intake.whisper_cpp
    duration_ms = intake.form.over(_Duration()).duration
    implied = {} if duration_ms is None else {"duration_ms": duration_ms}
    settled = intake.settle(whisper_cpp.needs(format, extra), **implied)
    if format in whisper_cpp.OWN_FORMATS:
        reply = Reply(format, recording=intake.form.recording)
        return await intake.answer(
            settled, reply.media_type, lambda t: reply.file(t, settled.options)
        )
    return await intake.answer(
        settled,
        whisper_cpp.MEDIA_TYPES[format],
        lambda transcript: whisper_cpp.render(transcript, format, settled.options, extra),
    )


async def load(request: Request) -> Response:
    """Loads a model beside the first one, then swaps them. No request fails meanwhile."""
    service, exchange = Service.of(request), Exchange.of(request)
    await access.check_admin(request, service.settings)
    service.admit(exchange, needs_engine=False)
    source = (await read_form(request)).text("model")
    if source is None:
        raise OptionError("the field 'model' is missing", "model")
    await asyncio.wrap_future(in_background(lambda: service.models.swap(source), "load"))
    service.jobs.reconsider()
    return Response("Load was successful!", media_type="application/text")
