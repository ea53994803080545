"""Reads a request's body as it arrives, within the limits, spooling its audio to disk."""

import asyncio
import contextlib
import errno
import io
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, BinaryIO, TypeVar, cast
from urllib.parse import parse_qsl

import httpx2
from python_multipart.multipart import parse_options_header
from starlette.requests import ClientDisconnect, Request

from earful.errors import ClientGoneError, DiskFullError, TooLargeError
from earful.host.readers import Readers
from earful.host.transfers import download, paced
from earful.request.settings import MIB, ServerSettings
from earful.server.body.compression import Inflater, is_compressed
from earful.server.body.form import Form
from earful.server.body.json_body import json_object, read_json_body, starts_an_object
from earful.server.body.multipart_body import MultipartBody
from earful.server.http.exchange import Exchange
from earful.server.http.service import Service

T = TypeVar("T")

_IN_MEMORY_BYTES = MIB
_FRAMING_BYTES = MIB  # allowed beyond --max-upload, for the other fields
_MAX_SETTINGS_BYTES = MIB
_URL_ENCODED = b"application/x-www-form-urlencoded"
# What HTTP libraries call a body when they are not told its type. curl does so for any `-d` body.
_VAGUE_TYPES = (b"", b"text/plain", _URL_ENCODED)
_RAW_AUDIO_FIELDS = ("encoding", "encode")
_body_threads = Readers(4, "upload", threads_a_client=1)
# JSON takes several times its size while it is parsed, so large bodies go one at a time.
_LARGE_BODY_BYTES = 4 * MIB
_large_body_thread = Readers(1, "json")


async def read_form(request: Request) -> Form:
    """A JSON body's fields beat the query's, which beat a form's."""
    service, exchange = Service.of(request), Exchange.of(request)
    settings = service.settings
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    form, query = Form(settings), Form.of_query(request.query_params.multi_items(), settings)
    with _full_disk_explained():
        spool = _new_spool(exchange, settings)
        if media_type.lower() == b"multipart/form-data":
            body = MultipartBody(parameters.get(b"boundary"), form, spool)
            async for chunk in _chunks(request, settings, slack_bytes=_FRAMING_BYTES):
                await _in_turn(_body_threads, exchange, body.write, chunk)
            body.finish()
            form.values |= query.values
        else:
            is_json = media_type.lower().endswith(b"json")
            async for chunk in _chunks(request, settings, is_json):
                await _in_turn(_body_threads, exchange, spool.write, chunk)
            is_raw = any(name in query.values for name in _RAW_AUDIO_FIELDS)
            if is_json or (media_type.lower() in _VAGUE_TYPES and not is_raw):
                await _read_whole(spool, media_type.lower(), form, exchange)
            elif spool.tell():
                form.file = spool
            form.values = query.values | form.values
        if form.file:
            form.file.flush()
    service.admission.enqueue(exchange)
    exchange.abort_on_hang_up(request.receive)
    return form


async def read_download(url: httpx2.URL, service: Service, exchange: Exchange) -> BinaryIO:
    """While it lasts, the request counts as one that uploads."""
    settings, body_bytes = service.settings, exchange.received_bytes
    exchange.is_uploading = True
    with _full_disk_explained():
        spool = _new_spool(exchange, settings)
        async with contextlib.aclosing(download(url, settings, settings.allow_url)) as pieces:
            async for chunk, size_bytes in pieces:
                settings.check_upload_size(size_bytes)
                exchange.stated_bytes = body_bytes + size_bytes
                exchange.received_bytes += len(chunk)
                service.admission.check_disk(exchange)
                await _in_turn(_body_threads, exchange, spool.write, chunk)
        spool.flush()
    service.admission.enqueue(exchange)
    return spool


async def read_json_object(request: Request) -> dict[str, Any]:
    """For a route that takes settings and no audio. An empty body is an empty object."""
    service, exchange, body = Service.of(request), Exchange.of(request), io.BytesIO()
    service.admit(exchange, needs_engine=False)
    async for chunk in _chunks(request, service.settings, is_json=True):
        if body.tell() + len(chunk) > _MAX_SETTINGS_BYTES:
            raise TooLargeError(f"the body is larger than {_MAX_SETTINGS_BYTES} bytes")
        body.write(chunk)
    return await _in_turn(_body_threads, exchange, json_object, body) if body.tell() else {}


def least_audio_bytes(request: Request) -> int:
    """The least audio that a body of the stated length can hold: it may be wrapped base64."""
    return max(1, (int(request.headers.get("content-length", 0)) - _FRAMING_BYTES) * 7 // 10)


async def _read_whole(body: BinaryIO, media_type: bytes, form: Form, exchange: Exchange) -> None:
    """Unless the body is declared as JSON, its own bytes decide what it is."""
    size_bytes = body.tell()
    body.seek(0)
    head = body.read(form.settings.max_field)
    if media_type.endswith(b"json") or starts_an_object(head):
        _check_size(size_bytes, form.settings, is_json=True)
        threads = _large_body_thread if size_bytes > _LARGE_BODY_BYTES else _body_threads
        audio_spool = _new_spool(exchange, form.settings)
        await _in_turn(threads, exchange, read_json_body, body, form, audio_spool)
    elif media_type == _URL_ENCODED and size_bytes == len(head) and b"=" in head and head.isascii():
        for name, value in parse_qsl(head.decode(), keep_blank_values=True):
            form.add(name, value)
    elif size_bytes:
        form.file = body


async def _in_turn(
    threads: Readers, exchange: Exchange, work: Callable[..., T], *arguments: object
) -> T:
    client = exchange.account.client
    return await asyncio.wrap_future(threads.submit(work, *arguments, client=client))


async def _chunks(
    request: Request, settings: ServerSettings, is_json: bool = False, slack_bytes: int = 0
) -> AsyncIterator[bytes]:
    """The limits hold for a compressed body both as it is sent and as it is unpacked."""
    admission, exchange = Service.of(request).admission, Exchange.of(request)
    inflater = Inflater() if is_compressed(request.headers.get("content-encoding", "")) else None
    exchange.stated_bytes = int(request.headers.get("content-length", 0))
    sent_bytes = 0

    def count(chunk: bytes) -> bytes:
        exchange.received_bytes += len(chunk)
        size_bytes = max(exchange.stated_bytes, sent_bytes, exchange.received_bytes)
        _check_size(size_bytes - slack_bytes, settings, is_json)
        admission.check_disk(exchange)
        return chunk

    count(b"")
    async for chunk in _arriving(request, settings):
        sent_bytes += len(chunk)
        if inflater is None:
            yield count(chunk)
            continue
        blocks = inflater.blocks(chunk)
        while (block := await _in_turn(_body_threads, exchange, next, blocks, None)) is not None:
            yield count(block)
    if inflater:
        inflater.finish()


async def _arriving(request: Request, settings: ServerSettings) -> AsyncIterator[bytes]:
    try:
        async for chunk in paced(request.stream(), settings):
            yield chunk
    except ClientDisconnect:
        raise ClientGoneError("the client hung up during its upload") from None


def _check_size(size_bytes: int, settings: ServerSettings, is_json: bool) -> None:
    if is_json and size_bytes > settings.max_json:
        raise TooLargeError(
            f"the JSON body is larger than {settings.max_json} bytes (--max-json); "
            "send the file as multipart/form-data"
        )
    settings.check_upload_size(size_bytes)


def _new_spool(exchange: Exchange, settings: ServerSettings) -> BinaryIO:
    """The file has no name on disk, so even a killed server leaves nothing behind."""
    spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=settings.tmp_dir)  # noqa: SIM115

    def discard() -> None:
        with contextlib.suppress(OSError):  # closing flushes, and the disk may be full
            spool.close()

    exchange.cleanup.callback(discard)
    return cast(BinaryIO, spool)


@contextlib.contextmanager
def _full_disk_explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise DiskFullError("the server's disk has no room for this upload (--tmp-dir)") from None
