"""Transcribes many files at once through one scheduler."""

import asyncio
import contextlib
import functools
import json
import operator
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from earful.audio.files.opening import open_audio
from earful.cli.inputs import STANDARD_INPUT, Input, is_url, label_of
from earful.cli.outputs import report, save, unless_growing
from earful.cli.progress import BatchProgress
from earful.errors import EarfulError, OptionError, quoted
from earful.formats.openai import Reply
from earful.pipeline.settling import Settled, settle
from earful.pipeline.transcription import Transcription
from earful.pools.opening import open_model
from earful.request.options import WITHOUT_SPEAKERS, Options
from earful.request.settings import EngineSettings, ServerSettings
from earful.transcript import Transcript


def make_output_folders(inputs: Sequence[Input]) -> None:
    for folder in {path.parent for each in inputs for path in each.outputs.values()}:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OptionError(f"cannot make {quoted(folder, 200)}: {error.strerror}") from None


async def _download(url: str, file: BinaryIO) -> None:
    from earful.host.transfers import download, parsed_url  # httpx2 is slow to import

    async with contextlib.aclosing(download(parsed_url(url, "a URL"), ServerSettings(), None)) as d:
        async for chunk, _ in d:
            file.write(chunk)


class Batch:
    def __init__(
        self,
        inputs: Sequence[Input],
        model: str,
        settings: EngineSettings,
        options: Options,
        formats: Sequence[str],
        overwrites: bool,
    ) -> None:
        self._inputs, self._settings, self._printed_format = inputs, settings, formats[0]
        self._lineup = open_model(model, settings)
        self._needs = functools.reduce(operator.or_, (Reply(format).needs for format in formats))
        self._slots = asyncio.Semaphore(self._lineup.read_ahead)
        self._failures = 0
        self.capabilities = self._lineup.capabilities
        self.options, self.overwrites = options, overwrites
        self._settled_options = settle(options, self.capabilities, self._needs).options
        self.progress = BatchProgress([each.source for each in inputs])

    async def run(self) -> int:
        """Prints the results in the order of the inputs, and returns how many failed."""
        tasks = [asyncio.create_task(self._process(each)) for each in self._inputs]
        for each, task in zip(self._inputs, tasks, strict=True):
            if transcript := await task:
                is_labelled, format = len(self._inputs) > 1, self._printed_format
                self.progress.write(self.rendered(transcript, each.source, format, is_labelled))
        return self._failures

    async def _process(self, each: Input) -> Transcript | None:
        """Returns the transcript to print, or None if it went to files or the input failed."""
        work = functools.partial(self.transcribe, each.source, self.options)
        try:
            async with self._slots:
                transcript = await (unless_growing(each.source, work) if each.outputs else work())
            for format, path in each.outputs.items():
                content = await asyncio.to_thread(self.rendered, transcript, each.source, format)
                save(content, path, self.overwrites)
        except (EarfulError, OSError) as error:
            self._failures += 1
            report(each.source, error)
            return None
        finally:
            self.progress.finish(each.source)
        for warning in transcript.warnings:
            report(each.source, f"warning: {warning}")
        return None if each.outputs else transcript

    async def transcribe(self, source: str, options: Options) -> Transcript:
        request = settle(options, self.capabilities, self._needs)
        async with self._opened(source, request) as transcription:
            async with contextlib.aclosing(transcription.updates()) as updates:
                async for update in updates:
                    self.progress.advance(source, update.share_done, update.position_s)
            return transcription.transcript()

    async def detect_language(self, source: str, options: Options) -> str | None:
        listening = replace(options, **WITHOUT_SPEAKERS, detect_language=True)
        async with self._opened(source, settle(listening, self.capabilities)) as transcription:
            return (await transcription.run_until_language()).language

    @contextlib.asynccontextmanager
    async def _opened(self, source: str, request: Settled) -> AsyncIterator[Transcription]:
        with contextlib.ExitStack() as stack:
            audio: str | BinaryIO = sys.stdin.buffer if source == STANDARD_INPUT else source
            if is_url(source):
                await _download(source, audio := stack.enter_context(tempfile.TemporaryFile()))
            file = stack.enter_context(open_audio(audio))
            yield Transcription(self._lineup, file, request, self._settings, may_download=True)

    def rendered(
        self, transcript: Transcript, source: str, format: str, is_labelled: bool = False
    ) -> bytes:
        """A label tells several results apart: it is JSON's `file` key, or a heading."""
        options, source = self._settled_options, label_of(source)
        reply = Reply(format, recording="audio" if source == STANDARD_INPUT else Path(source).stem)
        if format.endswith("json"):
            body = ({"file": source} if is_labelled else {}) | reply.body(transcript, options)
            return (json.dumps(body, ensure_ascii=False) + "\n").encode(errors="surrogateescape")
        has_heading = is_labelled and format != "rttm"
        heading = f"==> {quoted(source, 4096)[1:-1]} <==\n" if has_heading else ""
        return heading.encode() + reply.file(transcript, options)
