"""Runs this server's jobs through the pipeline, storing each window as it finishes."""

import asyncio
import contextlib
import functools
import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import platformdirs

from earful.errors import DiskFullError, EarfulError, UnavailableError
from earful.jobs.custody import Custody
from earful.jobs.records import Job, Request
from earful.jobs.store import Store
from earful.pipeline.settling import settle
from earful.pipeline.transcription import Transcription
from earful.pools.registry import Registry
from earful.settings import EngineSettings, JobSettings
from earful.transcriber import open_audio
from earful.window import Window, WindowResult

log = logging.getLogger(__name__)

_AT_ONCE = 4
_MAX_DEATHS = 3
_LOOK_EVERY_S = 10.0  # for other servers' orphans, old results, and a disk with room again
_DAY_S = 86_400


@dataclass(frozen=True)
class _Journal:
    store: Store
    job_id: str

    async def recall(self, window: Window) -> WindowResult | None:
        return await asyncio.to_thread(self.store.recall, self.job_id, window)

    async def record(self, window: Window, result: WindowResult) -> None:
        await asyncio.to_thread(self.store.record, self.job_id, window, result)


class Runner:
    def __init__(self, settings: JobSettings, engine: EngineSettings, models: Registry) -> None:
        self._settings, self._engine, self._models = settings, engine, models
        self._opened: tuple[Store, Custody] | None = None
        self._opening = asyncio.Lock()
        self._running: dict[str, tuple[Job, asyncio.Task[bool]]] = {}
        self._wake = asyncio.Event()
        self.trouble: str | None = None  # why jobs are not getting on

    @property
    def running(self) -> int:
        return len(self._running)

    async def store(self) -> Store:
        return (await self._open())[0]

    async def add(self, owner: str, model: str, request: Request, audio: BinaryIO) -> Job:
        store, custody = await self._open()
        quota = self._settings.job_quota
        job = await asyncio.to_thread(
            store.add, owner, custody.server, model, request, audio, quota
        )
        self.trouble = None
        self._wake.set()
        return job

    async def delete(self, job: Job) -> bool:
        """Erases all that the job holds. True if that cancelled it, which leaves its status."""
        store = await self.store()
        if not await asyncio.to_thread(store.end, job.id, "cancelled"):
            await asyncio.to_thread(store.erase, job.id)
            return False
        if job.id in self._running:
            self._running[job.id][1].cancel()
        return True

    async def run(self) -> None:
        """Until it is cancelled. Call it once the models are loaded."""
        try:
            while True:
                self._wake.clear()
                try:
                    await self._look()
                except EarfulError as error:
                    self._note(error)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_EVERY_S):
                        await self._wake.wait()
        finally:
            tasks = [task for _, task in self._running.values() if task.cancel()]
            await asyncio.gather(*tasks, return_exceptions=True)
            if self._opened:
                self._opened[1].release()

    async def _open(self) -> tuple[Store, Custody]:
        """Tried again each time it fails, so that a repair needs no restart."""
        async with self._opening:
            if self._opened is None:
                chosen = self._settings.data_dir
                folder = (
                    Path(chosen).expanduser() if chosen else platformdirs.user_data_path("earful")
                )
                store = await asyncio.to_thread(Store, folder)
                self._opened = store, await asyncio.to_thread(Custody, store)
            return self._opened

    async def _look(self) -> None:
        store, custody = await self._open()
        await asyncio.to_thread(store.sweep, self._settings.job_retention * _DAY_S)
        names = [served.name for served in self._models.served]
        for job in await asyncio.to_thread(custody.own_jobs, names, _AT_ONCE):
            if job.id in self._running:
                continue
            # A job on its last try runs alone, so that it cannot take others' last tries with it.
            company = [job, *(other for other, _ in self._running.values())]
            has_suspect = any(each.deaths == _MAX_DEATHS - 1 for each in company)
            if len(company) > (1 if has_suspect else _AT_ONCE):
                break
            task = asyncio.create_task(self._supervise(store, job))
            task.add_done_callback(functools.partial(self._forget, job.id))
            self._running[job.id] = job, task

    def _forget(self, job_id: str, task: "asyncio.Task[bool]") -> None:
        del self._running[job_id]
        if task.cancelled() or task.result():
            self._wake.set()

    async def _supervise(self, store: Store, job: Job) -> bool:
        """False if the job must wait, through no fault of its own."""
        try:
            await self._conclude(store, job)
        except (DiskFullError, UnavailableError) as error:
            self._note(error)
            return False
        finally:
            with contextlib.suppress(EarfulError):
                await asyncio.to_thread(store.pause, job.id)
        return True

    async def _conclude(self, store: Store, job: Job) -> None:
        if job.deaths >= _MAX_DEATHS:
            cause = f"the server died {job.deaths} times at the same place in this recording"
        else:
            try:
                await self._transcribe(store, job)
                return
            except (DiskFullError, UnavailableError):
                raise
            except EarfulError as error:
                cause = error.message
            except Exception:
                log.exception("job %d failed", job.number)
                cause = f"internal error; the server's log has it under job {job.number}"
        await asyncio.to_thread(store.end, job.id, "failed", cause)
        log.info(
            "job", extra={"fields": {"number": job.number, "status": "failed", "error": cause}}
        )

    async def _transcribe(self, store: Store, job: Job) -> None:
        if not await asyncio.to_thread(store.begin, job.id):
            return
        request = Request.loads(job.request)
        is_served = any(served.name == job.model for served in self._models.served)
        lease = self._models.lease(job.model if is_served else None)
        with lease as served, open_audio(store.audio_path(job.id)) as file:
            settled = settle(request.options, served.pool.capabilities)
            transcription = Transcription(
                served.pool, file, settled, self._engine, journal=_Journal(store, job.id)
            )
            async with contextlib.aclosing(transcription.updates()) as updates:
                async for update in updates:
                    place = (update.position_s, update.duration_s)
                    if not await asyncio.to_thread(store.advance, job.id, *place):
                        return
                    self.trouble = None
        result = transcription.transcript()
        swapped = () if is_served else (f"it was made for {job.model}, but ran on {served.name}",)
        result = replace(result, warnings=result.warnings + request.warnings + swapped)
        await asyncio.to_thread(store.end, job.id, "done", None, result)
        fields = {"number": job.number, "status": "done", "audio_s": round(result.duration, 3)}
        log.info("job", extra={"fields": fields})

    def _note(self, error: EarfulError) -> None:
        if error.message != self.trouble:
            log.warning("jobs are on hold: %s", error)
        self.trouble = error.message
