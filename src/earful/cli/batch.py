"""Transcribes many files at once through one scheduler."""

import asyncio
import contextlib
import functools
import json
import operator
import sys
from collections.abc import Sequence
from pathlib import Path

from earful.cli.inputs import STANDARD_INPUT, Input
from earful.cli.progress import BatchProgress
from earful.errors import EarfulError, OptionError, quoted
from earful.formats.openai import Reply
from earful.host.files import staged
from earful.options import Options
from earful.pipeline.settling import Settled, settle
from earful.pipeline.transcription import Transcription
from earful.pools.base import Pool
from earful.settings import EngineSettings
from earful.transcriber import open_audio, open_pool
from earful.transcript import Transcript


def run_batch(
    inputs: Sequence[Input],
    model: str,
    settings: EngineSettings,
    options: Options,
    formats: Sequence[str],
) -> int:
    """Returns how many inputs failed."""
    for folder in {path.parent for each in inputs for path in each.outputs.values()}:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OptionError(f"cannot make {quoted(folder, 200)}: {error.strerror}") from None
    pool = open_pool(model, settings)
    needs = functools.reduce(operator.or_, (Reply(format).needs for format in formats))
    request = settle(options, pool.capabilities, needs)
    with BatchProgress([each.source for each in inputs]) as progress:
        return asyncio.run(_Batch(pool, settings, request, progress).run(inputs, formats[0]))


def _reply(each: Input, format: str) -> Reply:
    if each.source == STANDARD_INPUT:
        return Reply(format)
    return Reply(format, recording=Path(each.source).stem)


class _Batch:
    def __init__(
        self, pool: Pool, settings: EngineSettings, request: Settled, progress: BatchProgress
    ) -> None:
        self._pool = pool
        self._settings = settings
        self._request = request
        self._progress = progress
        self._slots = asyncio.Semaphore(pool.read_ahead)
        self._failures = 0

    async def run(self, inputs: Sequence[Input], printed_format: str) -> int:
        """Prints the results in the order of the inputs, and returns how many failed."""
        tasks = [asyncio.create_task(self._process(each)) for each in inputs]
        for each, task in zip(inputs, tasks, strict=True):
            if transcript := await task:
                label = each.source if len(inputs) > 1 else None
                self._progress.write(self._printed(transcript, _reply(each, printed_format), label))
        return self._failures

    async def _process(self, each: Input) -> Transcript | None:
        """Returns the transcript to print, or None if it went to files or the input failed."""
        try:
            async with self._slots:
                transcript = await self._transcribe(each.source)
            for format, path in each.outputs.items():
                await asyncio.to_thread(self._write, transcript, _reply(each, format), path)
        except (EarfulError, OSError) as error:
            self._failures += 1
            print(f"earful: {quoted(each.source, 200)}: {error}", file=sys.stderr)
            return None
        finally:
            self._progress.advance(each.source, 1.0)
        for warning in transcript.warnings:
            print(f"earful: {quoted(each.source, 200)}: warning: {warning}", file=sys.stderr)
        return None if each.outputs else transcript

    async def _transcribe(self, source: str) -> Transcript:
        with open_audio(sys.stdin.buffer if source == STANDARD_INPUT else source) as file:
            transcription = Transcription(
                self._pool, file, self._request, self._settings, may_download=True
            )
            async with contextlib.aclosing(transcription.updates()) as updates:
                async for update in updates:
                    self._progress.advance(source, update.share_done, update.position_s)
            return transcription.transcript()

    def _write(self, transcript: Transcript, reply: Reply, path: Path) -> None:
        with staged(path) as draft:
            draft.write_text(self._printed(transcript, reply), encoding="utf-8")

    def _printed(self, transcript: Transcript, reply: Reply, label: str | None = None) -> str:
        """`label` tells several results apart: it becomes JSON's `file` key, or a heading."""
        options = self._request.options
        if reply.format.endswith("json"):
            body = ({"file": label} if label else {}) | reply.body(transcript, options)
            return json.dumps(body, ensure_ascii=False) + "\n"
        heading = (
            f"==> {quoted(label, 4096)[1:-1]} <==\n" if label and reply.format != "rttm" else ""
        )
        return heading + reply.render(transcript, options)
