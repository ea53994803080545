"""The routes of OpenAI's audio API."""

from collections.abc import AsyncGenerator
from dataclasses import asdict, replace

from fastapi import APIRouter, Request, Response

from earful.formats import openai
from earful.formats.openai import Json, Reply
from earful.pools.registry import Served
from earful.request.options import Options
from earful.server.api import schema
from earful.server.api.intake import Intake
from earful.server.api.mistral import files as mistral
from earful.server.api.openai.fields import OpenAiFields, read_request
from earful.server.http.event_stream import EventStream
from earful.server.http.service import Service

router = APIRouter(prefix="/v1", tags=["OpenAI"])
_AUDIO_OPERATION = schema.audio_operation(OpenAiFields, Options)


@router.get("/models")
async def models(request: Request) -> Json:
    """The models on offer, whether each is loaded, and what it can do."""
    return {"object": "list", "data": [_described(s) for s in Service.of(request).models.served]}


@router.get("/models/{model:path}")
async def model(model: str, request: Request) -> Json:
    """The model that this name selects."""
    return _described(Service.of(request).models.find(model))


@router.post("/audio/transcriptions", openapi_extra=_AUDIO_OPERATION)
async def transcriptions(request: Request) -> Response:
    """Transcribes a recording."""
    intake = await Intake.of(request)
    if mistral.is_from_mistral_sdk(request):
        return await mistral.respond(intake)
    return await _respond(intake, translates=False)


@router.post("/audio/translations", openapi_extra=_AUDIO_OPERATION)
async def translations(request: Request) -> Response:
    """Translates a recording into English."""
    return await _respond(await Intake.of(request), translates=True)


def _described(served: Served) -> Json:
    return {
        "id": served.name,
        "object": "model",
        "type": "base",  # this and audio_transcription are for Mistral's clients
        "created": served.loaded_at,
        "owned_by": "local",
        "state": served.resident.state,
        "capabilities": asdict(served.lineup.capabilities) | {"audio_transcription": True},
    }


async def _respond(intake: Intake, translates: bool) -> Response:
    implied: Json = {"translate": True} if translates else {}
    request, reply, stream = read_request(intake, **implied)
    options, reply = request.options, replace(reply, model=intake.model)
    if not stream:
        return await intake.answer(request, reply.media_type, lambda t: reply.file(t, options))
    transcription, updates = await intake.begin(request)

    async def events() -> AsyncGenerator[Json, None]:
        index = 0
        async for update in updates:
            for segment in update.segments:
                text = segment.text if index else segment.text.lstrip()
                delta: Json = {"type": "transcript.text.delta", "delta": text}
                if reply.format == "verbose_json":
                    delta |= {"start": segment.start, "end": segment.end}
                    delta["progress"] = round(update.share_done, 3)
                if segment.speaker:
                    spoken = openai.speaker_segment(index, segment)
                    yield delta | {"segment_id": spoken["id"]}
                    yield spoken
                else:
                    yield delta | (
                        {"logprobs": openai.logprobs([segment])} if reply.logprobs else {}
                    )
                index += 1
        transcript = intake.finish(transcription.transcript(), request)
        whole = reply if reply.format == "verbose_json" else Reply("json", False, reply.logprobs)
        done = whole.body(transcript, options)
        del done["usage"]  # OpenAI allows only token counts here, and ours is in seconds
        yield {"type": "transcript.text.done"} | done

    return EventStream(events())
