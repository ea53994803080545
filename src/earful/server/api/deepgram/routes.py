"""Deepgram's routes for files and for tokens."""

import asyncio
import json
import math
import time
from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import HTTPConnection

from earful.audio.facts import digest_and_channels
from earful.formats import deepgram
from earful.formats.openai import Json
from earful.jobs.records import Callback
from earful.pipeline.settling import settle
from earful.request.fields import Declared, declare
from earful.server.api import jobs, schema
from earful.server.api.deepgram.fields import DeepgramFields, refuse_redaction, translate
from earful.server.api.intake import Intake, warnings_header
from earful.server.api.realtime.secrets import OVERHEAD_BYTES, Grant, Grants
from earful.server.body.form import Form
from earful.server.body.upload import read_json_object
from earful.server.http import access
from earful.server.http.exchange import Exchange
from earful.server.http.service import Service
from earful.server.http.statuses import DEEPGRAM_TAG

router = APIRouter(tags=[DEEPGRAM_TAG])  # its routes check the key themselves


@dataclass(frozen=True, kw_only=True)
class _Later(Declared):
    callback: str | None = declare(None, "Answer at once, and send the reply here. It makes a job.")
    callback_method: Literal["POST", "PUT"] = declare("POST", "How the reply is sent.")


@dataclass(frozen=True, kw_only=True)
class _Life(Declared):
    ttl_seconds: int = declare(30, "For how long the token is accepted.", low=1, high=3600)


def check_key_or_token(request: HTTPConnection) -> None:
    grant, settings = Grants.of(request).offered_by(request, True), Service.of(request).settings
    client = grant.client if grant else access.client_of(request, settings)
    Exchange.of(request).account.client = client


@router.post("/v1/listen", openapi_extra=schema.raw_audio_operation(DeepgramFields, _Later))
async def listen(request: Request) -> Response:
    """Transcribes the body, or the `url` in a JSON body, in Deepgram's shapes."""
    check_key_or_token(request)
    query = Form.of_query(request.query_params.multi_items(), Service.of(request).settings)
    refuse_redaction(query)  # before the audio is taken
    intake = await (jobs.job_intake if query.text("callback") else Intake.of)(request)
    later, (shape, implied) = intake.form.over(_Later()), translate(intake.form)
    settled = intake.settle(jobs.NEEDS_OF_ANY_FORMAT, **implied)
    if later.callback:
        callback = Callback(later.callback.strip(), later.callback_method, shape)
        job = await jobs.submit(request, intake, settled, callback)
        headers = warnings_header(job.get("warnings", ()))
        return JSONResponse({"request_id": job["id"]}, headers=headers)
    facts = await asyncio.to_thread(digest_and_channels, await intake.audio(), settled.options)
    shape, request_id, now = shape.of_file(*facts), intake.exchange.id, time.time()
    return await intake.answer(
        settle(shape.fitted(settled.wanted), settled.can),
        "application/json",
        lambda transcript: json.dumps(
            deepgram.reply(transcript, shape, request_id, intake.model, now)
        ),
    )


@router.post("/v1/auth/grant", openapi_extra=schema.form_operation(_Life))
async def grant(request: Request) -> Json:
    """Makes a token that opens /v1/listen and /v2/listen, and nothing else, until it expires."""
    form = Form(Service.of(request).settings)
    client = Exchange.of(request).account.client = access.client_of(request, form.settings)
    form.add_json("ttl_seconds", (await read_json_object(request)).get("ttl_seconds"))
    life_s = form.over(_Life()).ttl_seconds
    made = Grant(client, None, math.ceil(time.time()) + life_s, OVERHEAD_BYTES)
    return {"access_token": Grants.of(request).add(made), "expires_in": life_s}
