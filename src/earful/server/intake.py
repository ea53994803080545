"""The steps that every transcription route shares, from admission to the rendered reply."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from starlette.requests import Request
from starlette.responses import Response

from earful.compat import WhisperCppOptions
from earful.errors import OptionError
from earful.formats.whisper_cpp import split_segments
from earful.options import Options
from earful.pipeline.transcription import Transcription
from earful.pools.base import Pool
from earful.server.exchange import Exchange
from earful.server.form import Form
from earful.server.service import Service
from earful.server.upload import read_form
from earful.transcript import Transcript


@dataclass(frozen=True)
class Intake:
    service: Service
    exchange: Exchange
    form: Form
    model: str
    pool: Pool

    @staticmethod
    async def of(request: Request) -> "Intake":
        service, exchange = Service.of(request), Exchange.of(request)
        service.admit(exchange)
        service.set_deadline(exchange)
        form = await read_form(request, service.settings)
        served = exchange.cleanup.enter_context(service.models.lease(form.text("model")))
        return Intake(service, exchange, form, served.name, served.pool)

    @property
    def whisper_cpp(self) -> WhisperCppOptions:
        return self.form.over(self.service.configuration.whisper_cpp)

    def options(self) -> Options:
        return self.form.options_over(self.service.configuration.options)

    def start(self, options: Options) -> Transcription:
        if self.form.file is None:
            raise OptionError(
                "there is no audio: send it as the multipart field 'file' "
                "(with curl, -F file=@audio.wav), or in JSON as 'audio_base64'",
                "file",
            )
        options = self.whisper_cpp.applied_to(options, self.pool.capabilities.word_timestamps)
        self.exchange.queued_at_s = time.monotonic()
        engine = self.service.configuration.engine
        return Transcription(self.pool, self.form.file, options, engine, self.exchange.account)

    def finish(self, transcript: Transcript, options: Options) -> Transcript:
        self.exchange.audio_s = transcript.duration
        warnings = transcript.warnings + self.whisper_cpp.warnings(options)
        return replace(transcript, warnings=warnings)

    async def answer(
        self, options: Options, media_type: str, render: Callable[[Transcript], str]
    ) -> Response:
        transcript = self.finish(await self.start(options).run(), options)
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
    # Text and subtitles have no other place for warnings.
    headers = {"x-earful-warnings": json.dumps(transcript.warnings)} if transcript.warnings else {}
    return Response(body, headers=headers, media_type=media_type)
