"""What the page asks of the server beyond the public API. These routes may change with the page."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import BinaryIO

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from earful.errors import ModelError, OptionError
from earful.formats.openai import Json
from earful.host.readers import Readers
from earful.pipeline.readers import long_readers
from earful.pipeline.transcription import Update
from earful.server.api import jobs
from earful.server.api.intake import Intake
from earful.server.api.openai.fields import ReplyFields, read_reply, read_request
from earful.server.api.openai.routes import models
from earful.server.body.form import Form
from earful.server.body.upload import read_form
from earful.server.http.event_stream import EventStream
from earful.server.http.exchange import Exchange
from earful.server.http.service import Service
from earful.server.web import document
from earful.server.web.sound import mp3_in_turns
from earful.speakers.loading import open_voice_models
from earful.text.languages import LANGUAGE_NAMES

router = APIRouter(prefix="/web/api", include_in_schema=False)

_SHOWN_DEFAULTS = (
    "language", "translate", "keywords", "wants_speakers", "speakers", "min_speakers",
    "max_speakers",
)  # fmt: skip
_LANGUAGE_NAMES = {code: name.title() for code, name in LANGUAGE_NAMES.items()}
# A transcript takes several times its size while it is read, so they go one at a time.
_render_thread = Readers(1, "render")


@router.get("/state")
async def page_state(request: Request) -> Json:
    """What the server can do, what it does by default, and how busy it is."""
    service = Service.of(request)
    admission, defaults = service.admission, service.configuration.options
    served = (await models(request))["data"]
    return {
        "trouble": service.trouble(),
        "models": served,
        # Until a model is served, the voice models may still be downloading.
        "has_voice_models": bool(served) and await asyncio.to_thread(_has_voice_models, service),
        "defaults": {name: getattr(defaults, name) for name in _SHOWN_DEFAULTS},
        "language_names": _LANGUAGE_NAMES,
        "max_upload": service.settings.max_upload,
        "running": len(admission.running) + service.jobs.running + service.live.count,
        "waiting": len(admission.waiting),
    }


def _has_voice_models(service: Service) -> bool:
    try:
        open_voice_models(service.configuration.engine.speaker_model, may_download=False)
    except ModelError:
        return False
    return True


@router.post("/transcriptions")
async def page_transcription(request: Request) -> Response:
    """Streams new segments while they are made, and then the whole transcript."""
    intake = await Intake.of(request)
    settled, _, _ = read_request(intake, jobs.NEEDS_OF_ANY_FORMAT)
    transcription = await intake.start(settled)
    updates = transcription.updates()
    await intake.exchange.cleanup.enter_async_context(contextlib.aclosing(updates))
    first = await anext(updates)  # a file that cannot be opened gets a 400, not an error event

    async def events() -> AsyncGenerator[Json, None]:
        yield _progress(first)
        async for update in updates:
            yield _progress(update)
        transcript = intake.finish(transcription.transcript(), settled)
        whole = await asyncio.to_thread(document.document_of, transcript)
        yield {"type": "done", "transcript": whole}

    return EventStream(events())


def _progress(update: Update) -> Json:
    segments = [
        {"text": s.text, "start": s.start, "end": s.end, "speaker": s.speaker}
        for s in update.segments
    ]
    amounts = {"progress": update.share_done, "duration": update.duration_s}
    return {"type": "progress", "segments": segments, **amounts}


@router.post("/sound")
async def page_sound(request: Request) -> Response:
    """The sound of the field `file`, for the player. Nothing is kept."""
    service, exchange = Service.of(request), Exchange.of(request)
    _, file = await _upload(request)
    pieces = mp3_in_turns(file, service.configuration.options, service.configuration.engine)

    async def next_piece() -> bytes | None:
        turn = long_readers.submit(lambda: next(pieces, None), client=exchange.account.client)
        return await asyncio.wrap_future(turn)

    while (first := await next_piece()) == b"":  # a file with no sound gets a 400
        pass

    async def body(piece: bytes | None) -> AsyncGenerator[bytes, None]:
        while piece is not None:
            yield piece
            piece = await next_piece()

    return StreamingResponse(body(first), media_type="audio/mpeg")


@router.get("/jobs/{id}")
async def page_job_result(id: str, request: Request) -> Response:
    _, transcript = await jobs.finished_job(id, request)
    body = await asyncio.to_thread(lambda: json.dumps(document.document_of(transcript)))
    return Response(body, media_type="application/json")


@router.post("/render")
async def page_render(request: Request) -> Response:
    """The transcript in the field `file`, in a `response_format`. Nothing is kept."""
    service, exchange = Service.of(request), Exchange.of(request)
    document.check_size(int(request.headers.get("content-length", 0)))
    form, file = await _upload(request)
    reply = read_reply(form.over(ReplyFields()))

    def render() -> bytes:
        transcript = document.read_transcript(file)
        options = replace(
            form.over(service.configuration.options),
            translate=transcript.translated,
            word_timestamps=bool(transcript.words),
        )
        return reply.file(transcript, options)

    body = await asyncio.wrap_future(_render_thread.submit(render, client=exchange.account.client))
    return Response(body, media_type=reply.media_type)


async def _upload(request: Request) -> tuple[Form, BinaryIO]:
    """For a route that needs no model."""
    Service.of(request).admission.admit(Exchange.of(request))
    form = await read_form(request)
    if form.file is None:
        raise OptionError("there is no file: send it as the multipart field 'file'", "file")
    return form, form.file
