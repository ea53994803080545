"""The steps that every transcription route shares, from admission to the rendered reply."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from earful.errors import OptionError
from earful.formats.whisper_cpp import split_segments
from earful.pipeline.settling import Settled, settle
from earful.pipeline.transcription import Transcription
from earful.pools.lineup import Lineup
from earful.request.options import Needs
from earful.request.whisper_cpp import WhisperCppOptions
from earful.server.body.form import Form
from earful.server.body.upload import read_form
from earful.server.http.exchange import Exchange
from earful.server.http.service import Service
from earful.transcript import Transcript


@dataclass(frozen=True)
class Intake:
    service: Service
    exchange: Exchange
    form: Form
    model: str
    lineup: Lineup

    @staticmethod
    async def of(request: Request, needs_engine: bool = True) -> "Intake":
        service, exchange = Service.of(request), Exchange.of(request)
        service.admit(exchange, needs_engine)
        service.set_deadline(exchange)
        form = await read_form(request)
        served = exchange.cleanup.enter_context(service.models.lease(form.text("model")))
        exchange.model = served.name
        return Intake(service, exchange, form, served.name, served.lineup)

    @property
    def whisper_cpp(self) -> WhisperCppOptions:
        return self.form.over(self.service.configuration.whisper_cpp)

    def settle(self, needs: Needs, **implied: Any) -> Settled:
        """`implied` holds what the route or its other fields mean for the options."""
        extra, defaults = self.whisper_cpp, self.service.configuration.options
        asked = self.form.options_over(defaults, **implied, **extra.implied_options)
        return settle(asked, self.lineup.capabilities, needs | extra.needs)

    def start(self, request: Settled) -> Transcription:
        if self.form.file is None:
            raise OptionError(
                "there is no audio: send it as the multipart field 'file' "
                "(with curl, -F file=@audio.wav), or in JSON as 'audio_base64'",
                "file",
            )
        self.exchange.queued_at_s = time.monotonic()
        engine = self.service.configuration.engine
        return Transcription(self.lineup, self.form.file, request, engine, self.exchange.account)

    def finish(self, transcript: Transcript, request: Settled) -> Transcript:
        self.exchange.audio_s = transcript.duration
        return replace(transcript, warnings=transcript.warnings + self.field_warnings(request))

    def field_warnings(self, request: Settled) -> tuple[str, ...]:
        return self.whisper_cpp.warnings(request.wanted) + self.form.unknown_field_warnings()

    async def answer(
        self, request: Settled, media_type: str, render: Callable[[Transcript], str]
    ) -> Response:
        transcript = self.finish(await self.start(request).run(), request)
        return await rendered(transcript, self.whisper_cpp.max_len, media_type, render)


async def rendered(
    transcript: Transcript,
    max_segment_characters: int,
    media_type: str,
    render: Callable[[Transcript], str],
) -> Response:
    body = await asyncio.to_thread(
        lambda: render(split_segments(transcript, max_segment_characters))
    )
    return Response(body, headers=warnings_header(transcript.warnings), media_type=media_type)


def warnings_header(warnings: Sequence[str]) -> dict[str, str]:
    """Text and subtitles have no other place for warnings."""
    return {"x-earful-warnings": json.dumps(warnings)} if warnings else {}
