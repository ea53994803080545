"""whisper-asr-webservice's routes, which Bazarr, Speakr and Obsidian's plugin call."""

import typing
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from earful.errors import ModelError, UnavailableError, quoted
from earful.formats import asr
from earful.formats.openai import Json, language_name
from earful.pipeline.settling import Settled
from earful.request.fields import Declared, declare
from earful.request.options import WITHOUT_SPEAKERS, Needs, Options
from earful.server.api import schema
from earful.server.api.intake import Intake, warnings_header
from earful.server.http.service import Service
from earful.server.http.statuses import ASR_TAG
from earful.version import VERSION
from earful.window import SAMPLE_RATE

router = APIRouter(tags=[ASR_TAG])
status_router = APIRouter(tags=[ASR_TAG])

_RAW_PCM = {"encoding": "s16le", "sample_rate": SAMPLE_RATE, "channels": 1}
_MAX_FILE_NAME_CHARACTERS = 200


@dataclass(frozen=True, kw_only=True)
class _AudioFields(Declared):
    encode: bool = declare(True, "If false, the audio is headerless 16-bit mono PCM at 16 kHz.")
    video_file: str = declare("", "Bazarr's label for the recording. It is never opened.")

    @property
    def implied_options(self) -> dict[str, Any]:
        return {} if self.encode else _RAW_PCM


@dataclass(frozen=True, kw_only=True)
class _AsrFields(_AudioFields):
    output: str = declare("txt", "Shape of the reply: txt, srt, vtt, tsv or json.")
    diarize: bool | None = declare(None, "Say who speaks.", aliases=("enable_diarization",))
    word_timestamps: bool = declare(False, "Time each word, if the model can.")
    return_speaker_embeddings: bool = declare(False, "No effect.")


@router.post("/asr", openapi_extra=schema.audio_operation(Options, _AsrFields, file="audio_file"))
async def transcribe(request: Request) -> Response:
    """Transcribes a recording, in whisper-asr-webservice's reply shapes."""
    intake = await Intake.of(request)
    fields = intake.form.over(_AsrFields())
    output, warnings, implied = fields.output.strip().lower(), [], fields.implied_options
    if output not in typing.get_args(asr.Output):
        warnings.append(f"output {quoted(output)} is unknown, so the reply is txt")
        output = "txt"
    if fields.return_speaker_embeddings:
        warnings.append("return_speaker_embeddings has no effect")
    if fields.word_timestamps and not intake.lineup.capabilities.word_timestamps:
        warnings.append("this model cannot time words")  # Obsidian's plugin always asks for them
        implied = implied | {"word_timestamps": False}
    if fields.diarize is not None:  # here, min_speakers alone does not ask for speakers
        implied = implied | ({"diarize": True} if fields.diarize else WITHOUT_SPEAKERS)
    settled = intake.settle(asr.needs(output), **implied)
    try:
        return await _answer(intake, settled, output, warnings)
    except ModelError as error:
        if not settled.wanted.wants_speakers:
            raise
        # Speakr asks for speakers unless it is told not to, and its users still want their text.
        warnings.append(f"speakers were not told apart: {error}")
    settled = intake.settle(asr.needs(output), **implied | WITHOUT_SPEAKERS)
    return await _answer(intake, settled, output, warnings)


@router.post(
    "/detect-language", openapi_extra=schema.audio_operation(_AudioFields, file="audio_file")
)
async def detect_language(request: Request) -> Response:
    """The language of most of the speech. Without any speech, the reply is `{}`."""
    intake = await Intake.of(request)
    implied = intake.form.over(_AudioFields()).implied_options | WITHOUT_SPEAKERS
    shortlist = intake.form.options_over(intake.service.configuration.options).languages
    settled = intake.settle(
        Needs.NOTHING, **implied, detect_language=True, translate=False, word_timestamps=False,
        language=None, languages=shortlist,
    )  # fmt: skip
    transcription = await intake.start(settled)
    transcript = intake.finish(await transcription.run_until_language(), settled)
    body: Json = {}
    if code := transcript.language:
        body = {"detected_language": language_name(code), "language_code": code}
        body["confidence"] = transcript.language_probabilities[code]
    return JSONResponse(body, headers=warnings_header(transcript.warnings))


@status_router.get("/status")
async def status(request: Request) -> Json:
    """What Bazarr's connection test shows. It needs no key, since that test can send none."""
    if trouble := Service.of(request).trouble():
        raise UnavailableError(trouble["status"])
    return {"version": f"Earful {VERSION}"}


async def _answer(intake: Intake, request: Settled, output: str, warnings: list[str]) -> Response:
    response = await intake.answer(
        replace(request, warnings=(*request.warnings, *warnings)),
        "text/plain; charset=utf-8",
        lambda transcript: asr.render(transcript, output, request.wanted),
    )
    name = quote(intake.form.file_name[:_MAX_FILE_NAME_CHARACTERS] or "audio", safe="")
    response.headers["content-disposition"] = f'attachment; filename="{name}.{output}"'
    response.headers["asr-engine"] = "earful"
    return response
