"""The steps that every transcription route shares, from admission to the rendered reply."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import httpx2
from starlette.requests import Request
from starlette.responses import Response

from earful.errors import OptionError
from earful.formats.whisper_cpp import split_segments
from earful.host.transfers import file_name_of, parsed_url
from earful.pipeline.settling import Settled, settle
from earful.pipeline.transcription import Transcription, Update
from earful.pools.lineup import Lineup
from earful.request.options import Needs
from earful.request.whisper_cpp import WhisperCppOptions
from earful.server.body.form import Form, Link
from earful.server.body.upload import read_download, read_form
from earful.server.http import access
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
    url: httpx2.URL | None  # of the audio, if it was not uploaded

    @staticmethod
    async def of(request: Request, needs_engine: bool = True) -> "Intake":
        service, exchange = Service.of(request), Exchange.of(request)
        service.admit(exchange, needs_engine)
        service.set_deadline(exchange)
        form = await read_form(request)
        served = exchange.cleanup.enter_context(service.models.lease(form.text("model")))
        exchange.model = served.name
        link, url = form.over(Link()).url, None
        if link and form.file:
            form.warnings.append("url has no effect, since the request has a file")
        elif link:
            access.check_job_origin(request, service.settings)
            url = parsed_url(link.strip(), "url")
            form.file_name = file_name_of(url)
        return Intake(service, exchange, form, served.name, served.lineup, url)

    @property
    def whisper_cpp(self) -> WhisperCppOptions:
        return self.form.over(self.service.configuration.whisper_cpp)

    def settle(self, needs: Needs, **implied: Any) -> Settled:
        """`implied` holds what the route or its other fields mean for the options."""
        extra, defaults = self.whisper_cpp, self.service.configuration.options
        asked = self.form.options_over(defaults, **implied, **extra.implied_options)
        return settle(asked, self.lineup.capabilities, needs | extra.needs)

    async def audio(self) -> BinaryIO:
        """A URL is fetched only now, so that a mistake in a field costs no download."""
        if self.form.file is None and self.url:
            self.form.file = await read_download(self.url, self.service, self.exchange)
        if self.form.file is None:
            raise OptionError(
                "there is no audio: send it as the multipart field 'file' (with curl, "
                "-F file=@audio.wav) or in JSON as 'audio_base64', or give its 'url'",
                "file",
            )
        return self.form.file

    async def start(self, request: Settled) -> Transcription:
        audio, engine = await self.audio(), self.service.configuration.engine
        self.exchange.queued_at_s = time.monotonic()
        return Transcription(self.lineup, audio, request, engine, self.exchange.account)

    async def begin(self, request: Settled) -> tuple[Transcription, AsyncGenerator[Update, None]]:
        """Reads the file's start, so that a bad one gets a 400 before any reply has begun."""
        transcription = await self.start(request)
        updates = transcription.updates()
        await self.exchange.cleanup.enter_async_context(contextlib.aclosing(updates))
        await anext(updates)
        return transcription, updates

    def finish(self, transcript: Transcript, request: Settled) -> Transcript:
        self.exchange.audio_s = transcript.duration
        return replace(transcript, warnings=transcript.warnings + self.field_warnings(request))

    def field_warnings(self, request: Settled) -> tuple[str, ...]:
        return self.whisper_cpp.warnings(request.wanted) + self.form.all_warnings()

    async def answer(
        self, request: Settled, media_type: str, render: Callable[[Transcript], str | bytes]
    ) -> Response:
        transcript = self.finish(await (await self.start(request)).run(), request)
        return await rendered(transcript, self.whisper_cpp.max_len, media_type, render)


async def rendered(
    transcript: Transcript,
    max_segment_characters: int,
    media_type: str,
    render: Callable[[Transcript], str | bytes],
) -> Response:
    body = await asyncio.to_thread(
        lambda: render(split_segments(transcript, max_segment_characters))
    )
    return Response(body, headers=warnings_header(transcript.warnings), media_type=media_type)


def warnings_header(warnings: Sequence[str]) -> dict[str, str]:
    """Text and subtitles have no other place for warnings."""
    return {"x-earful-warnings": json.dumps(warnings)} if warnings else {}
