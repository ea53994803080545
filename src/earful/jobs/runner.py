"""Starts this server's jobs, and decides what becomes of one that does not get through."""

import asyncio
import contextlib
import functools
import logging
import time
from dataclasses import replace
from typing import BinaryIO

import platformdirs

from earful.errors import EarfulError, NotReadyError
from earful.jobs.attempt import Attempt
from earful.jobs.callbacks import Courier
from earful.jobs.custody import Custody
from earful.jobs.database import off_loop
from earful.jobs.fetching import fetch_audio
from earful.jobs.records import NOBODY, UNFINISHED, Job, Order, Request
from earful.jobs.setbacks import Cause, Setback, cause_of, explained
from earful.jobs.store import Store
from earful.jobs.turns import AT_ONCE, MAX_DEATHS, Turns
from earful.models.store.locate import expanded
from earful.pools.registry import Registry
from earful.request.settings import EngineSettings, JobSettings, ServerSettings

log = logging.getLogger(__name__)

_LOOK_EVERY_S = 10.0  # for jobs that other servers have left, old results, and a repaired folder
_POLL_EVERY_S = 1.0  # for the end of a job that another server runs
_DAY_S = 86_400


class Runner:
    def __init__(
        self,
        settings: JobSettings,
        server: ServerSettings,
        engine: EngineSettings,
        models: Registry,
    ) -> None:
        self._settings, self._server, self._engine, self._models = settings, server, engine, models
        self._opened: tuple[Store, Custody] | None = None
        self._opening = asyncio.Lock()
        self._running: dict[str, tuple[Job, asyncio.Task[None]]] = {}
        self._setbacks: dict[str, Setback] = {}
        self._turns = Turns()
        self._wake = asyncio.Event()
        self._one_ended = asyncio.Event()
        self._courier = Courier(settings, server, self._wake.set)
        self._trouble: str | None = None  # why no job can be started

    @property
    def running(self) -> int:
        return len(self._running)

    async def store(self) -> Store:
        return (await self._open())[0]

    def as_it_stands(self, job: Job) -> Job:
        """With what is not stored about its wait. A full disk keeps a setback from being stored."""
        if job.status not in UNFINISHED:
            return job
        if job.server == NOBODY and not self._models.named(job.model):
            reason = (
                f"the job waits for a server with its model, {job.model}; "
                "a retry with the field 'model' moves it to another"
            )
            return replace(job, waiting_for=reason)
        is_ours = self._opened and job.server == self._opened[1].server
        if is_ours and job.id not in self._running and (setback := self._setbacks.get(job.id)):
            return replace(job, status="queued", waiting_for=setback.reason)
        return replace(job, waiting_for=job.waiting_for or self._trouble)

    async def add(self, order: Order, request: Request, audio: BinaryIO | None) -> Job:
        store, custody = await self._open()
        quota = self._settings.job_quota
        try:
            return await off_loop(store.add, order, custody.server, request, audio, quota)
        finally:
            self._wake.set()

    async def await_end(self, job: Job, longest_s: float) -> Job:
        store = await self.store()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(longest_s):
                while (job := await off_loop(store.get, job.id, None)).status in UNFINISHED:
                    await _until(self._one_ended, _POLL_EVERY_S)
        return job

    async def retry(self, job: Job) -> None:
        """Queues a failed job again, or ends the wait of one that has had a setback."""
        if job.status not in UNFINISHED and not await off_loop((await self.store()).retry, job.id):
            cause = "its audio is gone" if job.status == "failed" else f"it is {job.status}"
            raise NotReadyError(f"the job cannot be retried, since {cause}")
        self._setbacks.pop(job.id, None)
        self._wake.set()

    async def delete(self, job: Job) -> bool:
        """Erases the job. An unfinished one stays listed as cancelled, and gives True."""
        store = await self.store()
        if not await off_loop(store.cancel, job.id):
            await off_loop(store.erase, job.id)
            return False
        self._setbacks.pop(job.id, None)
        if job.id in self._running:
            (task := self._running[job.id][1]).cancel()
            await asyncio.wait([task])  # it has the audio open
        self._wake.set()  # for its callback
        await off_loop(store.delete_unwanted_audio)
        return True

    def reconsider(self) -> None:
        """Ends every job's wait. Call it when a model has been swapped or repaired."""
        for setback in self._setbacks.values():
            setback.until_s = 0.0
        self._wake.set()

    async def run(self) -> None:
        """Runs jobs until it is cancelled. Call it once the models are loaded."""
        try:
            while True:
                self._wake.clear()
                began_s, pause_s = time.monotonic(), _LOOK_EVERY_S
                try:
                    await self._look()
                    pause_s = min(pause_s, await self._courier.start_due_calls(await self.store()))
                    self._trouble = None
                except Exception as error:
                    trouble = explained(error, "the job runner")
                    if trouble != self._trouble:
                        log.warning("jobs are on hold: %s", trouble)
                    self._trouble = trouble
                due_s = [each.until_s for each in self._setbacks.values() if each.until_s > began_s]
                await _until(self._wake, min([began_s + pause_s, *due_s]) - time.monotonic())
        finally:
            tasks = [*self._courier.calls, *(task for _, task in self._running.values())]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            if self._opened:
                self._opened[1].release()

    async def _open(self) -> tuple[Store, Custody]:
        """A folder that failed to open is tried again, so repairing it needs no restart."""
        async with self._opening:
            if self._opened is None:
                chosen = self._settings.data_dir
                folder = expanded(chosen) if chosen else platformdirs.user_data_path("earful")
                store = await off_loop(Store, folder)
                self._opened = store, await off_loop(Custody, store)
            return self._opened

    async def _look(self) -> None:
        store, custody = await self._open()
        await off_loop(store.sweep, self._settings.job_retention * _DAY_S)
        await off_loop(custody.share_out, lambda model: bool(self._models.named(model)))
        waiting = [job_id for job_id, setback in self._setbacks.items() if setback.is_waiting]
        ready = await off_loop(store.oldest, custody.server, AT_ONCE, [*waiting, *self._running])
        for job in self._turns.choose(ready, [job for job, _ in self._running.values()]):
            task = asyncio.create_task(self._supervise(store, job))
            task.add_done_callback(functools.partial(self._forget, job.id))
            self._running[job.id] = job, task

    def _forget(self, job_id: str, task: "asyncio.Task[None]") -> None:
        del self._running[job_id]
        self._one_ended.set()
        self._one_ended.clear()
        self._wake.set()

    async def _supervise(self, store: Store, job: Job) -> None:
        def forget_setback() -> None:
            self._setbacks.pop(job.id, None)

        try:
            if job.deaths >= MAX_DEATHS:
                reason = f"the server died {job.deaths} times at the same place in this recording"
                await self._fail(store, job, reason, keeps_audio=True)
            elif await fetch_audio(store, job, self._server, self._settings.job_quota):
                await Attempt(store, job, self._models, self._engine, forget_setback).run()
            forget_setback()
        except asyncio.CancelledError:
            with contextlib.suppress(EarfulError):
                await off_loop(store.pause, job.id, None)
            raise
        except Exception as error:
            await self._set_back(store, job, error)

    async def _set_back(self, store: Store, job: Job, error: Exception) -> None:
        cause, reason = cause_of(error), explained(error, f"job {job.number}")
        setback = self._setbacks.setdefault(job.id, Setback())
        is_news = reason != setback.reason
        try:
            if setback.add(cause, reason, self._settings.job_tries):
                if is_news:
                    fields = {"number": job.number, "status": "waiting", "error": reason}
                    log.info("job", extra={"fields": fields})
                await off_loop(store.pause, job.id, reason)
            else:
                await self._fail(store, job, reason, keeps_audio=cause != Cause.AUDIO)
                self._setbacks.pop(job.id, None)
        except Exception as unstored:
            if not setback.is_waiting:
                reason = explained(unstored, f"job {job.number}")
                setback.add(Cause.OUTAGE, reason, self._settings.job_tries)

    async def _fail(self, store: Store, job: Job, reason: str, keeps_audio: bool) -> None:
        await off_loop(store.fail, job.id, reason, keeps_audio)
        fields = {"number": job.number, "status": "failed", "error": reason}
        log.info("job", extra={"fields": fields})


async def _until(event: asyncio.Event, longest_s: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(longest_s):
            await event.wait()
