"""Calls a job's URL when the job ends, as a Standard Webhook, until the call gets through."""

import asyncio
import base64
import hashlib
import hmac
import json
import logging
import math
import time
from collections import Counter
from collections.abc import Callable

from earful.formats import deepgram
from earful.host import transfers
from earful.jobs.database import off_loop
from earful.jobs.records import Callback, Job
from earful.jobs.setbacks import explained
from earful.jobs.store import Store
from earful.request.settings import JobSettings, ServerSettings

log = logging.getLogger(__name__)

_MAX_TRIES = 12  # over about 27 hours
_LONGEST_PAUSE_S = 6 * 3600.0
_TIMEOUT_S = 15.0
_AT_ONCE = 32
_AT_ONCE_FOR_A_CLIENT = 4


class Courier:
    def __init__(self, jobs: JobSettings, server: ServerSettings, wake: Callable[[], None]) -> None:
        self._keys, self._rules, self._wake = jobs.webhook_keys, server.allow_url, wake
        self.calls: dict[asyncio.Task[None], Job] = {}

    async def start_due_calls(self, store: Store) -> float:
        """Returns the seconds until another is due."""
        now = time.time()
        lines = (
            "SELECT number, row_number() OVER (PARTITION BY client ORDER BY call_due_at) AS place "
            "FROM jobs WHERE call_due_at <= ?"
        )
        is_first = f"number IN (SELECT number FROM ({lines}) WHERE place <= ?) ORDER BY call_due_at"
        for job in await off_loop(store.select, is_first, now, _AT_ONCE_FOR_A_CLIENT):
            held = Counter(each.client for each in self.calls.values())
            if held.total() >= _AT_ONCE or held[job.client] >= _AT_ONCE_FOR_A_CLIENT:
                continue
            if await off_loop(_take, store, job):
                self.calls[task := asyncio.create_task(self._deliver(store, job))] = job
                task.add_done_callback(self._forget)
        later = await off_loop(store.select, "call_due_at > ? ORDER BY call_due_at LIMIT 1", now)
        return min(((job.call_due_at or now) - time.time() for job in later), default=math.inf)

    def _forget(self, task: "asyncio.Task[None]") -> None:
        job = self.calls.pop(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("the call for job %d was not recorded", job.number, exc_info=error)
        self._wake()

    async def _deliver(self, store: Store, job: Job) -> None:
        error, due_at = None, None
        try:
            await self._call(store, job)
        except Exception as failure:
            error = explained(failure, f"job {job.number}")
            if job.call_tries + 1 < _MAX_TRIES:
                due_at = time.time() + min(2 * 4**job.call_tries, _LONGEST_PAUSE_S)
        await off_loop(_record, store, job, error, due_at)
        fields = {"number": job.number, "try": job.call_tries + 1}
        log.info("callback", extra={"fields": fields | ({"error": error} if error else {})})

    async def _call(self, store: Store, job: Job) -> None:
        """A redirect is a failure, as in the standard. The reply's body is never read."""
        callback = Callback.loads(job.callback)
        event_id = "evt_" + hashlib.sha256(f"{job.id} {job.ended_at}".encode()).hexdigest()[:32]
        body = await off_loop(_body, store, job, callback, event_id)
        headers = {"content-type": "application/json"} | _signed(event_id, body, self._keys)
        url = transfers.parsed_url(callback.url, "callback_url")
        with transfers.failures_explained(url):
            async with (
                asyncio.timeout(_TIMEOUT_S),
                transfers.client(self._rules) as http,
                http.stream(callback.method, url, content=body, headers=headers) as reply,
            ):
                transfers.check_status(reply)


def _take(store: Store, job: Job) -> bool:
    """False if another server was quicker. If this one dies, the call soon falls due again."""
    until = time.time() + _TIMEOUT_S + 1
    return store.update(
        job.id, "call_due_at = ?", until, job.call_due_at, only_if="call_due_at = ?"
    )


def _record(store: Store, job: Job, error: str | None, due_at: float | None) -> None:
    changes = "call_tries = call_tries + 1, call_error = ?, call_due_at = ?"
    store.update(job.id, changes, error, due_at, job.ended_at, only_if="ended_at = ?")


def _body(store: Store, job: Job, callback: Callback, event_id: str) -> bytes:
    transcript = store.transcript(job.id) if job.status == "done" else None
    if callback.deepgram is None:
        data = job.described() | ({"text": transcript.text} if transcript else {})
        del data["callback"]  # so that every try has the same body
        body = {"id": event_id, "object": "event", "type": f"job.{job.status}", "data": data}
        body["created_at"] = data["ended_at"]
    elif transcript:
        body = deepgram.reply(transcript, callback.deepgram, job.id, job.model, job.created_at)
    else:
        body = deepgram.failure(f"job_{job.status}", job.error or "the job was cancelled", job.id)
    return json.dumps(body).encode()


def _signed(event_id: str, body: bytes, keys: tuple[bytes, ...]) -> dict[str, str]:
    headers = {"webhook-id": event_id, "webhook-timestamp": str(int(time.time()))}
    message = ".".join([*headers.values(), ""]).encode() + body
    signatures = (base64.b64encode(hmac.digest(key, message, "sha256")).decode() for key in keys)
    signature = " ".join(f"v1,{each}" for each in signatures)
    return headers | ({"webhook-signature": signature} if keys else {})
