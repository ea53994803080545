"""/v1/jobs."""

import contextlib
import json
from dataclasses import dataclass, replace

from fastapi import APIRouter, Depends, Request, Response

from earful.errors import NotFoundError, NotReadyError, OptionError, quoted
from earful.formats.openai import Json
from earful.host.allowed import allowed_addresses
from earful.host.transfers import parsed_url
from earful.jobs import records
from earful.jobs.database import off_loop
from earful.jobs.records import Callback, Job, Order
from earful.pipeline.settling import Settled, settle
from earful.request.fields import Declared, declare, fields_of
from earful.request.options import Needs, Options
from earful.server.api import schema
from earful.server.api.intake import Intake, rendered
from earful.server.api.openai.fields import OpenAiFields, ReplyFields, read_reply, read_request
from earful.server.body.form import Form, unknown_field_warnings
from earful.server.body.upload import least_audio_bytes, read_form
from earful.server.http import access
from earful.server.http.exchange import Exchange
from earful.server.http.service import Service
from earful.transcript import Transcript


async def _check_origin(request: Request) -> None:
    access.check_job_origin(request, Service.of(request).settings)


router = APIRouter(prefix="/v1/jobs", tags=["jobs"], dependencies=[Depends(_check_origin)])

# A job's result may be asked for in any format.
NEEDS_OF_ANY_FORMAT = Needs.SEGMENT_TIMES | Needs.WORD_TIMES_IF_ABLE
_LAYOUT_FIELDS = ("max_line_length", "max_line_count", "title", "date")
_MAX_METADATA_CHARACTERS = 8192
_MAX_FILE_NAME_CHARACTERS = 255


@dataclass(frozen=True, kw_only=True)
class _Page(Declared):
    limit: int = declare(20, "Jobs on a page.", low=1, high=100)
    after: str | None = declare(None, "The last_id of the page before.")


@dataclass(frozen=True, kw_only=True)
class _Peek(Declared):
    since: float | None = declare(
        None, "Also give the segments from this second up to `position`, while the job runs.", low=0
    )
    wait: float = declare(0.0, "Answer when the job ends, or after this many seconds.", low=0)


@dataclass(frozen=True, kw_only=True)
class _JobFields(Declared):
    callback_url: str | None = declare(None, "Post an event here when the job ends.")
    metadata: str = declare("{}", "A flat JSON object of your own, which the job repeats.")


@dataclass(frozen=True, kw_only=True)
class _Move(Declared):
    model: str | None = declare(None, "Start the job afresh on this model, one of /v1/models.")


@router.post(
    "", status_code=202, openapi_extra=schema.audio_operation(OpenAiFields, _JobFields, Options)
)
async def create_job(request: Request) -> Json:
    """Stores a recording, and transcribes it in the background."""
    intake = await job_intake(request)
    settled, _, _ = read_request(intake, NEEDS_OF_ANY_FORMAT)
    fields = intake.form.over(_JobFields())
    callback = Callback(fields.callback_url.strip()) if fields.callback_url else None
    return await submit(request, intake, settled, callback, _metadata(fields.metadata, intake.form))


async def job_intake(request: Request) -> Intake:
    service = Service.of(request)
    store, quota = await service.jobs.store(), service.configuration.jobs.job_quota
    await off_loop(store.check_quota, least_audio_bytes(request), quota)
    return await Intake.of(request, needs_engine=False)


async def submit(
    request: Request,
    intake: Intake,
    settled: Settled,
    callback: Callback | None,
    metadata: str = "{}",
) -> Json:
    """Refuses at once whatever can be known to fail."""
    service, form, client = intake.service, intake.form, intake.exchange.account.client
    access.check_job_origin(request, service.settings)
    called = parsed_url(callback.url, "callback_url") if callback else None
    for url in filter(None, (intake.url, called)):
        await allowed_addresses(url, service.settings.allow_url)
    if not intake.url:
        _, updates = await intake.begin(settled)
        await updates.aclose()
    order = Order(
        client if service.settings.api_key else "", client, intake.model,
        form.file_name[:_MAX_FILE_NAME_CHARACTERS], metadata, str(intake.url or ""),
        callback.dumps() if callback else "",
    )  # fmt: skip
    limit_s, warnings = service.configuration.engine.max_duration, intake.field_warnings(settled)
    stored = records.Request(
        settled.wanted, intake.whisper_cpp.max_len, warnings, limit_s, form.recording
    )
    body = _described(await service.jobs.add(order, stored, form.file), service)
    if warnings:  # the client should not have to wait for the result to learn of a typo
        body["warnings"] = [*body.get("warnings", ()), *warnings]
    return body


def _metadata(text: str, form: Form) -> str:
    """A form may also spell it as metadata[key]=value."""
    keyed = {name[9:-1]: form.text(name) for name in form.values if name.startswith("metadata[")}
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        given = json.loads(text) | keyed
        stored = json.dumps(given, ensure_ascii=False, allow_nan=False).encode().decode()
        is_flat = not any(isinstance(value, dict | list) for value in given.values())
        if is_flat and len(stored) <= _MAX_METADATA_CHARACTERS:
            return stored
    raise OptionError(
        "metadata must be a JSON object with no list or object in it, "
        f"of at most {_MAX_METADATA_CHARACTERS} characters",
        "metadata",
    )


@router.get("", openapi_extra=schema.query_operation(_Page))
async def jobs(request: Request) -> Json:
    """The caller's jobs, newest first. The admin key gets everybody's."""
    service, page = Service.of(request), _query(request).over(_Page())
    await access.check_trusted(request, service.settings)
    store, owner = await service.jobs.store(), _viewer(request)
    found = await off_loop(store.page, owner, page.after, page.limit + 1)
    data = [_described(job, service) for job in found[: page.limit]]
    last_id = data[-1]["id"] if data else None
    return {"object": "list", "data": data, "has_more": len(found) > page.limit, "last_id": last_id}


@router.get("/{id}", openapi_extra=schema.query_operation(_Peek))
async def job(id: str, request: Request) -> Json:
    """A job's status and progress."""
    service, found = Service.of(request), await _find(id, request)
    peek, exchange = _query(request).over(_Peek()), Exchange.of(request)
    if peek.wait and found.ended_at is None:
        service.admit(exchange, needs_engine=False)  # which bounds their number
        exchange.abort_on_hang_up(request.receive)
        found = await service.jobs.await_end(found, peek.wait)
    body = _described(found, service)
    if (since_s := peek.since) is not None:
        store = await service.jobs.store()
        body["segments"] = await off_loop(store.segments_so_far, found, since_s)
    return body


@router.get("/{id}/result", openapi_extra=schema.query_operation(ReplyFields))
async def job_result(id: str, request: Request) -> Response:
    """A finished job's transcript, in any format."""
    (stored, transcript), query = await finished_job(id, request), _query(request)
    fields = query.over(ReplyFields())
    reply = read_reply(fields, stored.recording)
    wants_words = "word" in fields.timestamp_granularities
    if wants_words and not stored.options.word_timestamps:
        raise OptionError("this job's model cannot time words", "timestamp_granularities")
    if Needs.SPEAKERS in reply.needs and not stored.options.wants_speakers:
        raise OptionError(
            "this job was made without speakers; send it again with diarize=true", "response_format"
        )
    layout = {key: value for key, value in query.given(Options).items() if key in _LAYOUT_FIELDS}
    known = {name: name for name in (*fields_of(ReplyFields), *_LAYOUT_FIELDS)}
    warnings = transcript.warnings + unknown_field_warnings(query.values, known)
    options = replace(stored.options, word_timestamps=wants_words, **layout)
    return await rendered(
        replace(transcript, warnings=warnings),
        stored.max_segment_characters,
        reply.media_type,
        lambda t: reply.file(t, options),
    )


@router.post("/{id}/retry", status_code=202, openapi_extra=schema.query_operation(_Move))
async def retry_job(id: str, request: Request) -> Json:
    """Runs a failed job again, or a waiting one now."""
    service, found = Service.of(request), await _find(id, request)
    service.admission.admit(Exchange.of(request))
    if model := (await read_form(request)).over(_Move()).model:
        await _move(found, model.strip(), service)
    await service.jobs.retry(found)
    return _described(await _find(id, request), service)


async def _move(job: Job, model: str, service: Service) -> None:
    """Only the model's own name will do, since the audio is erased once that model has run."""
    service.check_ready()
    if not (served := service.models.named(model)):
        raise NotFoundError(f"model {quoted(model)} is not served", "model")
    if served == service.models.named(job.model) or not job.request:
        return
    stored, store = records.Request.loads(job.request), await service.jobs.store()
    options = settle(stored.options, served.lineup.capabilities, NEEDS_OF_ANY_FORMAT).wanted
    if not await off_loop(store.move, job.id, served.name, replace(stored, options=options)):
        raise NotReadyError("only a job that waits or has failed can be moved to another model")


@router.delete("/{id}")
async def delete_job(id: str, request: Request) -> Json:
    """Cancels a job, and erases its audio and text."""
    found = await _find(id, request)
    status = "cancelled" if await Service.of(request).jobs.delete(found) else found.status
    return {"id": found.id, "object": "job", "status": status, "deleted": True}


async def finished_job(job_id: str, request: Request) -> tuple[records.Request, Transcript]:
    found = await _find(job_id, request)
    if found.status != "done":
        cause = f": {found.error}" if found.error else ""
        raise NotReadyError(f"the job has no result, since it is {found.status}{cause}")
    store = await Service.of(request).jobs.store()
    transcript, exchange = await off_loop(store.transcript, found.id), Exchange.of(request)
    exchange.model, exchange.account.models = found.model, frozenset(transcript.models)
    return records.Request.loads(found.request), transcript


async def _find(job_id: str, request: Request) -> Job:
    store = await Service.of(request).jobs.store()
    return await off_loop(store.get, job_id, _viewer(request))


def _viewer(request: Request) -> str | None:
    """Whose jobs the caller may reach; None for everybody's."""
    settings = Service.of(request).settings
    return None if access.has_admin_key(request, settings) else access.check_key(request, settings)


def _query(request: Request) -> Form:
    return Form.of_query(request.query_params.multi_items(), Service.of(request).settings)


def _described(job: Job, service: Service) -> Json:
    return service.jobs.as_it_stands(job).described()
