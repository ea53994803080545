"""One recording on its way through the pipeline. Every route and command runs this."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncGenerator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, Protocol

from earful.audio.files.opening import two_readers
from earful.pipeline.assembly import Assembly
from earful.pipeline.settling import Settled, SpeakerPlan
from earful.pipeline.source import FileSource
from earful.pipeline.survey import Survey
from earful.pipeline.windowing import Piece
from earful.pools.base import Account
from earful.pools.lineup import Lineup
from earful.recognition.ladder import recognise
from earful.recognition.recognised import Recognised
from earful.recognition.tracker import LanguagePoll
from earful.request.settings import EngineSettings
from earful.speakers.turns import Voices
from earful.speakers.words import Labeller
from earful.text.scripts.timing import aligned
from earful.transcript import Segment, Transcript
from earful.window import Priority, Window

_SHORT_RECORDING_S = 60.0
_SURVEY_UPDATE_S = 2.0  # an update is also the moment at which a job learns that it was cancelled
# So many are sent at first, and as many more for each that ends, so that the first words do not
# wait for a large batch.
_FIRST_WINDOWS = 2
_HELD_READ_AHEADS = 2  # bounds the finished windows that wait in memory behind a slow one
_VOICES_SHARE = 0.25  # of the work, beside the default model's


@dataclass(frozen=True)
class Update:
    segments: list[Segment]  # new and final
    position_s: float  # up to here, all segments have been given
    duration_s: float  # a guess until the end
    share_done: float


class Journal(Protocol):
    """Keeps finished windows. A second run cuts the same windows, and so can reuse them."""

    async def recall(self, window: Window) -> Recognised | None: ...

    async def record(self, window: Window, result: Recognised) -> None: ...

    async def recall_voices(self) -> Voices | None: ...

    async def record_voices(self, voices: Voices) -> None: ...


class Transcription:
    def __init__(
        self,
        lineup: Lineup,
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
        self._speaker_warnings: list[str] = []
        self._journal = journal
        self._lineup = lineup
        self._options = request.options
        self._account = account or Account()
        self._poll = LanguagePoll(self._options) if self._options.detect_language else None
        self._survey: Survey | None = None
        self._voices: asyncio.Future[Voices] | None = None  # until the assembly has them
        self._labeller: Labeller | None = None
        self._heard_s = 0.0
        self._begin(file, by_voice=False)
        self._unsent: deque[Piece] = deque()
        self._in_flight: deque[tuple[Piece, asyncio.Task[Recognised]]] = deque()
        self._most_in_flight = _FIRST_WINDOWS
        self._script = "" if self._poll else request.wanted.align
        self._aligned: Transcript | None = None

    async def run(self) -> Transcript:
        self._most_in_flight = self._lineup.read_ahead  # nobody waits for the first words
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
        if (plan := self._request.speakers) and plan.by_voice:
            await self._begin_voices(plan)
        source, assembly = self._source, self._assembly
        try:
            # A model that cannot time words must know the voices first, to cut its windows.
            while self._voices and not self._request.can.word_timestamps:
                yield self._update([])
                await self._take_voices(_SURVEY_UPDATE_S)
            await self._read()
            yield self._update([])
            while not self._has_enough() and await self._fill():
                piece, task = self._in_flight[0]
                if not task.done():
                    await asyncio.wait(self._unfinished(), return_when=asyncio.FIRST_COMPLETED)
                    continue
                heard = task.result()
                segments = await self._take_voices(0) + assembly.add(piece, heard)
                self._in_flight.popleft()
                self._most_in_flight += _FIRST_WINDOWS
                self._heard_s = piece.horizon_s
                yield self._update(segments)
            self._drop_work()
            while not source.has_ended:  # only to learn its length
                await source.read()
            while self._voices:
                yield self._update(await self._take_voices(_SURVEY_UPDATE_S))
            segments = assembly.finish()
            if self._script:  # no word of it is certain until all has been heard
                self._aligned = await asyncio.to_thread(aligned, self.transcript(), self._script)
                segments = list(self._aligned.segments)
            yield Update(segments, source.duration_s, source.duration_s, 1.0)
        finally:
            if self._voices:
                _discard(self._voices)
            self._drop_work()
            source.close()

    def transcript(self) -> Transcript:
        warnings = [*self._source.warnings, *self._speaker_warnings]
        return self._aligned or self._assembly.transcript(self._source.duration_s, warnings)

    def _update(self, segments: list[Segment]) -> Update:
        survey = self._survey
        duration_s = self._source.duration_s or (survey.duration_s if survey else 0.0)
        done_s = self._heard_s
        if survey:
            done_s += _VOICES_SHARE * (survey.position_s - done_s)
        return Update(
            [] if self._script else segments,
            0.0 if self._voices else self._heard_s,
            duration_s,
            min(1.0, done_s / duration_s) if duration_s else 0.0,
        )

    async def _begin_voices(self, plan: SpeakerPlan) -> None:
        """Starts to find who speaks when, unless the recording's channels say so already."""
        text_file, voices_file = two_readers(self._file)
        known = await self._journal.recall_voices() if self._journal else None
        if self._poll:  # there will be no words to label
            known = Voices()
        if known is None:
            survey = Survey(voices_file, self._options, plan, self._settings, self._account)
            self._speaker_warnings = survey.warnings
            if not await survey.prepare(self._may_download):
                return
            self._survey, self._voices = survey, asyncio.create_task(self._find_voices(survey))
        self._begin(text_file, by_voice=True)
        if known is not None:
            self._label_with(known)

    async def _find_voices(self, survey: Survey) -> Voices:
        voices = await survey.voices()
        if self._journal:
            await self._journal.record_voices(voices)
        return voices

    async def _take_voices(self, patience_s: float) -> list[Segment]:
        """The segments that waited for the voices, if those are now known."""
        if not self._voices or not (await asyncio.wait([self._voices], timeout=patience_s))[0]:
            return []
        voices, self._voices = self._voices.result(), None
        return self._label_with(voices)

    def _label_with(self, voices: Voices) -> list[Segment]:
        references = self._request.speakers.references if self._request.speakers else ()
        self._labeller = Labeller(voices, (name for name, _ in references))
        return self._assembly.label_with(self._labeller)

    def _begin(self, file: BinaryIO, by_voice: bool) -> None:
        """If voices tell the speakers apart, the channels are mixed."""
        use, client = "mixed" if by_voice else self._request.channel_use, self._account.client
        self._source = FileSource(
            file,
            self._options,
            self._settings,
            client,
            use,
            self._request.can.word_timestamps,
        )
        self._assembly = Assembly(self._request, by_voice, self._poll)

    async def _read(self) -> None:
        """If the model cannot time words, a window is cut wherever the speaker changes."""
        for piece in await self._source.read():
            window, cuts_s = piece.window, []
            if self._poll and not self._poll.takes(window, self._source.duration_s):
                continue
            if self._labeller and not self._request.can.word_timestamps:
                end_s = window.offset_s + window.duration_s
                cuts_s = self._labeller.changes_s(window.offset_s, end_s)
            self._unsent += piece.divided(cuts_s) if cuts_s else [piece]

    def _has_enough(self) -> bool:
        return self._poll.is_decided if self._poll else self._assembly.truncated

    async def _fill(self) -> bool:
        """Sends windows up to the read-ahead, and tells whether any are under way."""
        while True:
            if self._unsent and self._has_room(0, self._most_at_once()):
                self._send(self._unsent.popleft())
            elif self._source.has_ended or (self._in_flight and self._in_flight[0][1].done()):
                break
            elif self._has_room(len(self._unsent), self._read_ahead()):
                await self._read()
            else:
                break
        return bool(self._in_flight)

    def _unfinished(self) -> list[asyncio.Task[Recognised]]:
        return [task for _, task in self._in_flight if not task.done()]

    def _has_room(self, unsent: int, most: int) -> bool:
        """A window that ends before an earlier one gives up its place, so the batch stays full."""
        count = len(self._in_flight) + unsent
        if self._in_flight and not self._in_flight[0][1].done():
            return len(self._unfinished()) + unsent < most and count < _HELD_READ_AHEADS * most
        return count < most

    def _read_ahead(self) -> int:
        lineup = self._lineup
        # With a backlog, more windows would only wait in memory. A poll may need no more.
        if self._poll or lineup.waiting >= lineup.read_ahead:
            return 1
        return min(lineup.read_ahead, self._most_in_flight)

    def _most_at_once(self) -> int:
        """A window may need the language or the text of the one before it."""
        awaits_language = (
            self._assembly.tracker.settled is None
            and not self._options.multilingual
            and self._lineup.capabilities.detects_language
        )
        return 1 if awaits_language or self._options.max_context else self._read_ahead()

    def _send(self, piece: Piece) -> None:
        is_awaited = self._source.duration_s <= _SHORT_RECORDING_S and not self._journal
        priority = Priority.INTERACTIVE if is_awaited else Priority.BULK
        window = self._assembly.informed(replace(piece.window, priority=priority))
        self._in_flight.append((piece, asyncio.create_task(self._result_of(window))))

    async def _result_of(self, window: Window) -> Recognised:
        if self._journal and (result := await self._journal.recall(window)):
            return result
        result = await recognise(self._lineup, window, self._account)
        if self._journal:
            await self._journal.record(window, result)
        return result

    def _drop_work(self) -> None:
        self._unsent.clear()
        while self._in_flight:
            _discard(self._in_flight.pop()[1])


def _discard(task: asyncio.Future[Any]) -> None:
    if not task.cancel() and not task.cancelled():
        task.exception()  # asyncio logs an exception that was never retrieved
