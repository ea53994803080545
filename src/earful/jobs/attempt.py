"""One try at a job: runs it through the pipeline, storing each window as it finishes."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from earful.audio.facts import digest_and_channels
from earful.errors import OptionError, TooLargeError
from earful.jobs.database import off_loop, storage_errors_explained
from earful.jobs.records import Callback, Job, Request
from earful.jobs.setbacks import OutageError, SetUpError
from earful.jobs.store import Store
from earful.pipeline.settling import Settled, settle
from earful.pipeline.transcription import Transcription
from earful.pools.base import Account
from earful.pools.registry import Registry, Served
from earful.recognition.recognised import Recognised
from earful.request.settings import EngineSettings
from earful.speakers.turns import Voices
from earful.window import Window

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Attempt:
    store: Store
    job: Job
    models: Registry
    engine: EngineSettings
    on_progress: Callable[[], None]

    async def run(self) -> None:
        store, job = self.store, self.job
        request = await off_loop(store.request, job)
        with self.models.lease(job.model) as served:
            if not self.models.named(job.model):  # /load has just replaced it
                raise SetUpError(f"the job waits for its model, {job.model}")
            settled = _settled(request, served)
            if not await off_loop(store.begin, job):
                return
            settled = await off_loop(self._for_callback, settled)
            try:
                transcription = await self._transcribe(served, settled)
            except TooLargeError as error:
                if request.max_duration_s <= self.engine.max_duration:
                    raise
                raise SetUpError(f"the job waits for a higher limit: {error}") from None
        if transcription is None:
            return
        result = transcription.transcript()
        result = replace(result, warnings=result.warnings + request.warnings)
        await off_loop(store.finish, job.id, result)
        fields = {"number": job.number, "status": "done", "audio_s": round(result.duration, 3)}
        fields["model"] = ", ".join(result.models) or served.name
        log.info("job", extra={"fields": fields})

    def _for_callback(self, settled: Settled) -> Settled:
        """Deepgram's reply tells about the audio, which is erased before that reply is sent."""
        store, job = self.store, self.job
        if not (job.callback and (shape := (callback := Callback.loads(job.callback)).deepgram)):
            return settled
        with storage_errors_explained(), store.files.open_audio(job.id) as file:
            shape = shape.of_file(*digest_and_channels(file, settled.options))
        store.update(job.id, "callback = ?", replace(callback, deepgram=shape).dumps())
        return settle(shape.fitted(settled.wanted), settled.can)

    async def _transcribe(self, served: Served, settled: Settled) -> Transcription | None:
        """None if the job was cancelled meanwhile, through another server."""
        store, job = self.store, self.job
        with storage_errors_explained(), store.files.open_audio(job.id) as file:
            transcription = Transcription(
                served.lineup, file, settled, self.engine, Account(job.client), journal=self
            )
            position_s, segments = 0.0, []
            async with contextlib.aclosing(transcription.updates()) as updates:
                async for update in updates:
                    span = (position_s, max(position_s, update.position_s))
                    segments += update.segments
                    progress = update.duration_s, update.share_done
                    if not await off_loop(store.advance, job.id, span, *progress, segments):
                        return None
                    if update.position_s > position_s:  # or they belong to the next span as well
                        position_s, segments = update.position_s, []
        return transcription

    async def recall(self, window: Window) -> Recognised | None:
        return await off_loop(self.store.recall, self.job.id, window)

    async def record(self, window: Window, result: Recognised) -> None:
        await off_loop(self.store.record, self.job.id, window, result)
        self.on_progress()

    async def recall_voices(self) -> Voices | None:
        return await off_loop(self.store.recall_voices, self.job.id)

    async def record_voices(self, voices: Voices) -> None:
        await off_loop(self.store.record_voices, self.job.id, voices)
        self.on_progress()


def _settled(request: Request, served: Served) -> Settled:
    if failure := served.lineup.failure:
        raise OutageError(failure)
    try:
        return settle(request.options, served.lineup.capabilities)
    except OptionError as error:
        raise SetUpError(
            f"the job waits, since {served.name} cannot run it here: {error}"
        ) from None
