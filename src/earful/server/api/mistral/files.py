"""/v1/audio/transcriptions for Mistral's SDKs, whose segments and events clash with OpenAI's."""

import contextlib
import json
from collections.abc import AsyncGenerator
from typing import Any

from fastapi import Request, Response

from earful.errors import OptionError
from earful.formats import mistral
from earful.formats.openai import Json
from earful.server.api.intake import Intake
from earful.server.api.openai.fields import OpenAiFields, read_request
from earful.server.body.json_body import check_json_cost
from earful.server.http.event_stream import EventStream
from earful.transcript import Transcript


def is_from_mistral_sdk(request: Request) -> bool:
    return "mistral" in request.headers.get("user-agent", "").lower()


def known_speakers(references: object) -> dict[str, Any]:
    """The options for a map from names to recordings, each as base64 or a data URL."""
    if not (isinstance(references, dict) and all(isinstance(r, str) for r in references.values())):
        name = "speaker_references"
        raise OptionError(f"{name} must be an object of names and their audio as base64", name)
    urls = (r if r.startswith("data:") else f"data:;base64,{r}" for r in references.values())
    return {"known_speaker_names": tuple(references), "known_speaker_references": tuple(urls)}


async def respond(intake: Intake) -> Response:
    form, implied = intake.form, {}
    if text := form.text("speaker_references"):
        check_json_cost(text)
        references = None
        with contextlib.suppress(ValueError, RecursionError):
            references = json.loads(text)
        implied = known_speakers(references)
    fields = form.over(OpenAiFields())
    form.values["response_format"] = ["verbose_json" if fields.timestamp_granularities else "json"]
    request, _, _ = read_request(intake, **implied)
    is_timed = bool(fields.timestamp_granularities) or request.options.wants_speakers
    by_word = "word" in fields.timestamp_granularities

    def whole(transcript: Transcript) -> Json:
        segments = mistral.timed(transcript.segments, by_word) if is_timed else []
        return mistral.reply(transcript, intake.model, segments)

    if not fields.stream:
        return await intake.answer(request, "application/json", lambda t: json.dumps(whole(t)))
    transcription, updates = await intake.begin(request)

    async def events() -> AsyncGenerator[Json, None]:
        language, is_first = None, True
        async for update in updates:
            for segment in update.segments:
                if segment.language and segment.language != language:
                    language = segment.language
                    yield {"type": "transcription.language", "audio_language": language}
                text, is_first = segment.text.lstrip() if is_first else segment.text, False
                yield {"type": "transcription.text.delta", "text": text}
                for part in mistral.timed([segment], by_word) if is_timed else ():
                    yield {"type": "transcription.segment"} | part
        transcript = intake.finish(transcription.transcript(), request)
        yield {"type": "transcription.done"} | whole(transcript)

    return EventStream(events(), is_named=True)
