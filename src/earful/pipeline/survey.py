"""Listens to a recording while it is transcribed, to learn who speaks when.

A voice's label is certain only once the whole recording has been heard, and a streamed segment
cannot be taken back. So this decodes the file by itself, and need not keep to the text's pace.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, BinaryIO, TypeVar

from earful.audio.levels import OffsetFilter
from earful.audio.mixing import Mixer
from earful.audio.tracks import Block, Soundtrack
from earful.audio.vad import open_vad_model
from earful.errors import ModelError
from earful.host.readers import Readers
from earful.host.steps import Steps, Workers
from earful.host.threads import in_background
from earful.pipeline.readers import long_readers, voice_readers
from earful.pipeline.settling import SpeakerPlan
from earful.pipeline.source import POSITION_SLACK_S, TURN_S
from earful.pools.base import Account
from earful.request.options import MAX_SPEAKER_CHANNELS, Options
from earful.request.settings import EngineSettings
from earful.speakers.channels import ChannelComparison
from earful.speakers.folder import voices_in
from earful.speakers.loading import VoiceModels, open_voice_models
from earful.speakers.references import embed_reference
from earful.speakers.stretches import StretchFinder
from earful.speakers.turns import KnownVoice, Voices, find_voices
from earful.window import SAMPLE_RATE

T = TypeVar("T")


class Survey:
    def __init__(
        self,
        file: BinaryIO,
        options: Options,
        plan: SpeakerPlan,
        settings: EngineSettings,
        account: Account,
    ) -> None:
        self._file, self._options, self._settings = file, options, settings
        self._plan, self._account = plan, account
        self._models: VoiceModels | None = None
        self._known: list[KnownVoice] = []
        self.duration_s = 0.0  # a guess
        self.position_s = 0.0
        self.warnings: list[str] = []

    async def prepare(self, may_download: bool) -> bool:
        """Whether to go by voice, and not by channel. Raises whatever would prevent that."""
        channels, are_separate = await self._in_turns(self._compare_channels(), long_readers)
        folder = self._settings.voices
        are_allowed = self._plan.least <= channels <= (self._plan.most or channels)
        if are_separate and are_allowed and not folder:
            return False
        opening = in_background(
            lambda: open_voice_models(self._settings.speaker_model, may_download), "voice-models"
        )
        try:
            self._models = await asyncio.wrap_future(opening)
        except ModelError as error:
            if channels == 1:
                raise ModelError(f"the audio is mono, and {error}") from None
            if not self._may_use_channels(channels):
                raise
            self.warnings.append(f"speakers were told apart only by channel, since {error}")
            return False
        for name, url in self._plan.references:
            steps = embed_reference(name, url, self._models)
            self._known.append(await self._in_turns(steps, voice_readers))
        if folder:
            given = [voice.name for voice in self._known]
            reading = voices_in(folder, self._models, self.warnings, but=given)
            self._known += await self._in_turns(reading, voice_readers)
        return True

    async def voices(self) -> Voices:
        """Cancelling this drops the work after one run of a model."""
        return await self._in_turns(self._find_voices(), voice_readers)

    def _may_use_channels(self, channels: int) -> bool:
        return bool(self._plan.by_channel) and 2 <= channels <= MAX_SPEAKER_CHANNELS

    def _compare_channels(self) -> Steps[tuple[int, bool]]:
        """The number of channels, and whether each is one speaker's and may be used as such."""
        channels, comparison = 1, None
        for block in self._blocks():
            if block.samples.size:
                if comparison is None:
                    channels = len(block.samples)
                    if not self._may_use_channels(channels):
                        return channels, False
                    comparison = ChannelComparison(channels)
                comparison.push(block.samples)
                if comparison.has_heard_enough:
                    break
            yield None
        return channels, comparison is not None and comparison.are_separate()

    def _find_voices(self) -> Steps[Voices]:
        options, models = self._options, self._models
        assert models is not None
        offset_filter, mixer = OffsetFilter(), Mixer(open_vad_model(self._settings.vad_model))
        workers = Workers(self._submit, voice_readers.threads)
        finder = StretchFinder(models.segmenter, models.embedder, options.offset_ms / 1000, workers)
        for block in self._blocks():
            self.position_s = max(self.position_s, block.position_s)
            if block.samples.size:
                mono = mixer.mixed(offset_filter.filtered(block.samples), block.centre)
                yield from finder.push(mono)
            yield None
        stretches = yield from finder.finish()
        least, most = self._plan.least, self._plan.most
        return (yield from find_voices(stretches, least, most, self._known))

    def _blocks(self) -> Iterator[Block]:
        """Only the part of the recording that the request asks for has samples."""
        options, settings = self._options, self._settings
        model = open_vad_model(settings.vad_model)
        soundtrack = Soundtrack(self._file, options, model, settings.max_duration)
        start = -options.offset_ms * SAMPLE_RATE // 1000  # of the next block, within that part
        wanted = options.duration_ms * SAMPLE_RATE // 1000
        with contextlib.closing(soundtrack.blocks()) as blocks:
            for block in blocks:
                settings.check_duration(block.position_s - POSITION_SLACK_S)
                self.duration_s = max(block.position_s, soundtrack.stated_duration_s)
                if wanted and start >= wanted:
                    return
                stop = wanted - start if wanted else None
                yield block._replace(samples=block.samples[:, max(0, -start) : stop])
                start += block.samples.shape[1]

    async def _in_turns(self, steps: Steps[T], readers: Readers) -> T:
        """Runs the steps on threads at which clients take turns."""
        turn: Future[list[T] | Future[Any]]
        try:
            while True:
                turn = self._submit(lambda: _take_turn(steps), readers)
                outcome = await asyncio.wrap_future(turn)
                if isinstance(outcome, Future):
                    await asyncio.wrap_future(outcome)
                elif outcome:
                    return outcome[0]
        finally:
            turn.add_done_callback(lambda _: steps.close())

    def _submit(self, work: Callable[[], T], readers: Readers = voice_readers) -> Future[T]:
        def on_account() -> T:
            began_s = time.monotonic()
            try:
                return work()
            finally:
                self._account.compute_s += time.monotonic() - began_s

        return readers.submit(on_account, client=self._account.client)


def _take_turn(steps: Steps[T]) -> list[T] | Future[Any]:
    """The result, or what the steps wait for, or nothing if they can go on."""
    deadline_s = time.monotonic() + TURN_S
    try:
        while time.monotonic() < deadline_s:
            if needed := next(steps):
                return needed
    except StopIteration as finished:
        return [finished.value]
    return []
