"""One recording on its way through the pipeline. Every route and command runs this."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncGenerator
from dataclasses import dataclass, replace
from typing import BinaryIO, Protocol

from earful.pipeline.assembly import Assembly
from earful.pipeline.language_poll import LanguagePoll
from earful.pipeline.recognition import recognise
from earful.pipeline.settling import Settled
from earful.pipeline.source import FileSource
from earful.pipeline.survey import Survey
from earful.pipeline.windowing import Piece
from earful.pools.base import Account, Pool
from earful.request.options import Options
from earful.request.settings import EngineSettings
from earful.speakers.turns import Voices
from earful.speakers.words import Labeller
from earful.transcript import Segment, Transcript
from earful.window import Priority, Window, WindowResult

_SHORT_RECORDING_S = 60.0
_SURVEY_UPDATE_S = 2.0  # an update is also the moment at which a job learns that it was cancelled


@dataclass(frozen=True)
class Update:
    segments: list[Segment]  # new and final
    position_s: float
    duration_s: float  # a guess until the end

    @property
    def share_done(self) -> float:
        return min(1.0, self.position_s / self.duration_s) if self.duration_s else 0.0


class Journal(Protocol):
    """Keeps finished windows. A second run cuts the same windows, and so can reuse them."""

    async def recall(self, window: Window) -> WindowResult | None: ...

    async def record(self, window: Window, result: WindowResult) -> None: ...

    async def recall_voices(self) -> Voices | None: ...

    async def record_voices(self, voices: Voices) -> None: ...


class Transcription:
    def __init__(
        self,
        pool: Pool,
        file: BinaryIO,
        request: Settled,
        settings: EngineSettings,
        account: Account | None = None,
        journal: Journal | None = None,
        may_download: bool = False,
    ) -> None:
        """With `may_download`, the models for voices are fetched if the audio needs them."""
        self._file, self._request, self._settings = file, request, settings
        self._may_download = may_download
        self._labeller: Labeller | None = None
        self._speaker_warnings: list[str] = []
        self._journal = journal
        self._pool = pool
        self._options = request.options
        self._account = account or Account()
        self._source = FileSource(file, self._options, settings, self._account.client)
        self._assembly = Assembly(request)
        self._poll = LanguagePoll() if self._options.detect_language else None
        self._unsent: deque[Piece] = deque()
        self._in_flight: deque[tuple[Piece, asyncio.Task[WindowResult]]] = deque()
        self._finished_windows = 0

    async def run(self) -> Transcript:
        async with contextlib.aclosing(self.updates()) as updates:
            async for _ in updates:
                pass
        return self.transcript()

    async def run_until_language(self) -> Transcript:
        """For `detect_language`. It skips the rest of the file, so its duration may be a guess."""
        async with contextlib.aclosing(self.updates()) as updates:
            async for _ in updates:
                if self._has_enough():
                    break
        return self.transcript()

    async def updates(self) -> AsyncGenerator[Update, None]:
        """The first update is empty, and comes as soon as the file is known to hold audio.

        Closing the generator, or cancelling its task, drops the work.
        """
        if self._request.by_voice:
            async with contextlib.aclosing(self._survey(self._request.by_voice)) as updates:
                async for update in updates:
                    yield update
        source, assembly = self._source, self._assembly
        try:
            await self._read()
            yield Update([], 0.0, source.duration_s)
            while not self._has_enough() and await self._fill():
                piece, task = self._in_flight[0]
                segments = self._take(piece, await task)
                self._in_flight.popleft()
                self._finished_windows += 1
                yield Update(segments, piece.horizon_s, source.duration_s)
            self._drop_work()
            while not source.has_ended:  # only to learn its length
                await source.read()
            yield Update(assembly.release(), source.duration_s, source.duration_s)
        finally:
            self._drop_work()
            source.close()

    def transcript(self) -> Transcript:
        warnings = [*self._source.warnings, *self._speaker_warnings]
        transcript = self._assembly.transcript(self._source.duration_s, warnings)
        if poll := self._poll:
            language = self._options.language or poll.language
            return replace(transcript, language=language, language_probabilities=poll.probabilities)
        return transcript

    def _take(self, piece: Piece, result: WindowResult) -> list[Segment]:
        if self._poll:
            self._poll.count(piece.window, result)
            return []
        return self._assembly.add(piece, result)

    async def _survey(self, by_voice: Options) -> AsyncGenerator[Update, None]:
        """Finds who speaks when, unless the recording's channels say so already."""
        wanted, journal = self._request.wanted, self._journal
        voices = await journal.recall_voices() if journal else None
        if wanted.detect_language:  # there will be no words to label
            voices = Voices()
        if voices is None:
            survey = Survey(self._file, wanted, self._settings, self._account)
            if not await survey.prepare(self._may_download):
                self._speaker_warnings = survey.warnings
                return
            yield Update([], 0.0, survey.duration_s)
            listening = asyncio.create_task(survey.voices())
            try:
                while not (await asyncio.wait([listening], timeout=_SURVEY_UPDATE_S))[0]:
                    yield Update([], 0.0, survey.duration_s)
            finally:
                listening.cancel()
            voices = listening.result()
            if journal:
                await journal.record_voices(voices)
        self._options = by_voice
        self._labeller = Labeller(voices, wanted.known_speaker_names)
        self._source = FileSource(self._file, by_voice, self._settings, self._account.client)
        self._assembly = Assembly(replace(self._request, options=by_voice), self._labeller)

    async def _read(self) -> None:
        """If the model cannot time words, a window is cut wherever the speaker changes."""
        for piece in await self._source.read():
            window, cuts_s = piece.window, []
            if self._poll and not self._poll.takes(window, self._source.duration_s):
                continue
            if self._labeller and not self._options.word_timestamps:
                end_s = window.offset_s + window.duration_s
                cuts_s = self._labeller.changes_s(window.offset_s, end_s)
            self._unsent += piece.divided(cuts_s) if cuts_s else [piece]

    def _has_enough(self) -> bool:
        return self._poll.is_decided if self._poll else self._assembly.truncated

    async def _fill(self) -> bool:
        """Sends windows up to the read-ahead, and tells whether any are under way."""
        while len(self._in_flight) < self._read_ahead():
            if self._unsent:
                self._send(self._unsent.popleft())
            elif self._source.has_ended or (self._in_flight and self._in_flight[0][1].done()):
                break
            else:
                await self._read()
        return bool(self._in_flight)

    def _read_ahead(self) -> int:
        options, pool = self._options, self._pool
        awaits_language = (
            self._assembly.fixed_language is None
            and not options.multilingual
            and pool.capabilities.detects_language
        )
        # With a backlog, more windows would only wait in memory.
        if awaits_language or options.max_context or pool.waiting >= pool.read_ahead:
            return 1
        # Few windows are sent at first, so that the first words do not wait for a large batch.
        return min(pool.read_ahead, 2 + 2 * self._finished_windows)

    def _send(self, piece: Piece) -> None:
        is_awaited = self._source.duration_s <= _SHORT_RECORDING_S and not self._journal
        priority = Priority.INTERACTIVE if is_awaited else Priority.BULK
        window = self._assembly.informed(replace(piece.window, priority=priority))
        self._in_flight.append((piece, asyncio.create_task(self._result_of(window))))

    async def _result_of(self, window: Window) -> WindowResult:
        if self._journal and (result := await self._journal.recall(window)):
            return result
        result = await recognise(self._pool, window, self._account)
        if self._journal:
            await self._journal.record(window, result)
        return result

    def _drop_work(self) -> None:
        self._unsent.clear()
        while self._in_flight:
            _, task = self._in_flight.pop()
            if not task.cancel() and not task.cancelled():
                task.exception()  # asyncio logs an exception that was never retrieved
