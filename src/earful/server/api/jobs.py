"""/v1/jobs."""

import asyncio
import contextlib
from dataclasses import dataclass, replace

from fastapi import APIRouter, Request, Response

from earful.errors import NotReadyError, OptionError
from earful.fields import Declared, declare
from earful.formats.openai import Json
from earful.jobs import records
from earful.jobs.records import UNFINISHED, Job
from earful.options import Needs, Options
from earful.server.api import schema
from earful.server.api.intake import Intake, rendered
from earful.server.api.openai.fields import OpenAiFields, ReplyFields, read_reply, read_request
from earful.server.body.form import Form
from earful.server.body.upload import least_audio_bytes
from earful.server.http import access
from earful.server.http.service import Service

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

# A job's result may be asked for in any format.
_NEEDS_OF_ANY_FORMAT = Needs.SEGMENT_TIMES | Needs.WORD_TIMES_IF_ABLE


@dataclass(frozen=True, kw_only=True)
class _Page(Declared):
    limit: int = declare(20, "Jobs on a page.", low=1, high=100)
    after: str | None = declare(None, "The last_id of the page before.")


@dataclass(frozen=True, kw_only=True)
class _Peek(Declared):
    since: float | None = declare(
        None, "Also give the segments from this second up to `position`, while the job runs.", low=0
    )


@router.post("", status_code=202, openapi_extra=schema.audio_operation(OpenAiFields, Options))
async def create_job(request: Request) -> Json:
    """Stores a recording, and transcribes it in the background."""
    service = Service.of(request)
    store, quota = await service.jobs.store(), service.configuration.jobs.job_quota
    await asyncio.to_thread(store.check_quota, least_audio_bytes(request), quota)
    intake = await Intake.of(request)
    settled, _, _ = read_request(intake, _NEEDS_OF_ANY_FORMAT)
    async with contextlib.aclosing(intake.start(settled).updates()) as updates:
        await anext(updates)  # a file that is bad from its first bytes gets its status now
    extra = intake.whisper_cpp
    stored = records.Request(settled.wanted, extra.max_len, extra.warnings(settled.wanted))
    assert intake.form.file is not None
    owner = access.check_key(request, service.settings)
    return _described(
        await service.jobs.add(owner, intake.model, stored, intake.form.file), service
    )


@router.get("", openapi_extra=schema.query_operation(_Page))
async def jobs(request: Request) -> Json:
    """The caller's jobs, newest first."""
    service, page = Service.of(request), _query(request).over(_Page())
    access.check_admin(request, service.settings)
    store, owner = await service.jobs.store(), access.check_key(request, service.settings)
    found = await asyncio.to_thread(store.page, owner, page.after, page.limit + 1)
    data = [_described(job, service) for job in found[: page.limit]]
    last_id = data[-1]["id"] if data else None
    return {"object": "list", "data": data, "has_more": len(found) > page.limit, "last_id": last_id}


@router.get("/{id}", openapi_extra=schema.query_operation(_Peek))
async def job(id: str, request: Request) -> Json:
    """A job's status and progress."""
    service, found = Service.of(request), await _find(id, request)
    body = _described(found, service)
    if (since_s := _query(request).over(_Peek()).since) is not None:
        store = await service.jobs.store()
        segments = await asyncio.to_thread(store.segments_so_far, found, since_s)
        body["segments"] = [{"start": s.start, "end": s.end, "text": s.text} for s in segments]
    return body


@router.get("/{id}/result", openapi_extra=schema.query_operation(ReplyFields))
async def job_result(id: str, request: Request) -> Response:
    """A finished job's transcript, in any format."""
    found, query = await _find(id, request), _query(request)
    if found.status != "done":
        cause = f": {found.error}" if found.error else ""
        raise NotReadyError(f"the job has no result, since it is {found.status}{cause}")
    stored = records.Request.loads(found.request)
    fields = query.over(ReplyFields())
    reply, wants_words = read_reply(fields), "word" in fields.timestamp_granularities
    if wants_words and not stored.options.word_timestamps:
        raise OptionError("this job's model cannot time words", "timestamp_granularities")
    if reply.format == "diarized_json" and not stored.options.wants_speakers:
        raise OptionError("this job was made without split_channels", "response_format")
    layout = {key: value for key, value in query.given(Options).items() if "max_line" in key}
    options = replace(stored.options, word_timestamps=wants_words, **layout)
    store = await Service.of(request).jobs.store()
    transcript = await asyncio.to_thread(store.transcript, found.id)
    return await rendered(
        transcript,
        stored.max_segment_characters,
        reply.media_type,
        lambda t: reply.render(t, options),
    )


@router.delete("/{id}")
async def delete_job(id: str, request: Request) -> Json:
    """Cancels a job, and erases its audio and text."""
    found = await _find(id, request)
    status = "cancelled" if await Service.of(request).jobs.delete(found) else found.status
    return {"id": found.id, "object": "job", "status": status, "deleted": True}


async def _find(job_id: str, request: Request) -> Job:
    service = Service.of(request)
    store = await service.jobs.store()
    return await asyncio.to_thread(store.get, job_id, access.check_key(request, service.settings))


def _query(request: Request) -> Form:
    return Form.of_query(request.query_params.multi_items(), Service.of(request).settings)


def _described(job: Job, service: Service) -> Json:
    trouble = service.jobs.trouble if job.status in UNFINISHED else None
    return {
        "id": job.id,
        "object": "job",
        "status": job.status,
        "progress": job.progress,
        "position": job.position_s,
        "model": job.model,
        "created_at": int(job.created_at),
        "ended_at": job.ended_at and int(job.ended_at),
        "error": job.error and {"message": job.error},
    } | ({"warnings": [trouble]} if trouble else {})
