"""Bytes that cross the network: calls to other servers, and the pace that a sender must keep."""

import asyncio
import contextlib
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from pathlib import PurePosixPath

import httpx2

from earful.errors import CallError, OptionError, PassingCallError, UploadStalledError, quoted
from earful.host.allowed import AllowedTransport
from earful.request.settings import ServerSettings
from earful.version import VERSION

_MAX_REDIRECTS = 10
_CONNECT_TIMEOUT_S = 10.0


def parsed_url(text: str, field: str) -> httpx2.URL:
    """The message leaves the URL out, since its path, query or password may be a secret."""
    with contextlib.suppress(httpx2.InvalidURL, ValueError):
        url = httpx2.URL(text)
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 1 << 16:
            return url
    raise OptionError(f"{field} must be a whole http:// or https:// address", field)


def file_name_of(url: httpx2.URL) -> str:
    return PurePosixPath(url.path).name


def client(rules: Sequence[str] | None) -> httpx2.AsyncClient:
    """With None for --allow-url's rules, it goes anywhere, and through the user's own proxy."""
    return httpx2.AsyncClient(
        transport=None if rules is None else AllowedTransport(rules),
        timeout=httpx2.Timeout(None, connect=_CONNECT_TIMEOUT_S),
        headers={"user-agent": f"earful/{VERSION}", "accept-encoding": "identity"},
    )


@contextlib.contextmanager
def failures_explained(url: httpx2.URL) -> Iterator[None]:
    """In our own words, since a library's message may repeat the URL or what the host sent."""
    host = f"host {quoted(url.host)}"
    try:
        yield
    except (TimeoutError, httpx2.TimeoutException, UploadStalledError):
        raise PassingCallError(f"{host} took too long") from None
    except httpx2.ConnectError as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLError):
            cause = cause.__cause__ or cause.__context__
        trouble = "has no TLS certificate that is trusted here" if cause else "cannot be reached"
        raise PassingCallError(f"{host} {trouble}") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, ssl.SSLError, UnicodeError):
        raise PassingCallError(f"{host} broke off, or its reply is not valid HTTP") from None


def check_status(reply: httpx2.Response) -> None:
    if not reply.is_success:
        may_pass = reply.is_server_error or reply.status_code in (408, 429)
        kind = PassingCallError if may_pass else CallError
        raise kind(f"host {quoted(reply.url.host)} answered with status {reply.status_code}")


async def download(
    url: httpx2.URL, settings: ServerSettings, rules: Sequence[str] | None
) -> AsyncGenerator[tuple[bytes, int], None]:
    """Each piece of the file, with the least size in bytes that the whole is known to have."""
    async with client(rules) as http:
        with failures_explained(url):
            async with asyncio.timeout(settings.upload_timeout):
                reply = await _after_redirects(http, url)
            check_status(reply)
            stated_bytes, received_bytes = int(reply.headers.get("content-length", 0)), 0
            yield b"", stated_bytes
            async for chunk in paced(reply.aiter_bytes(), settings):
                received_bytes += len(chunk)
                yield chunk, max(stated_bytes, received_bytes)


async def _after_redirects(http: httpx2.AsyncClient, url: httpx2.URL) -> httpx2.Response:
    """httpx2 would read each redirect's body into memory, however large it is."""
    request = http.build_request("GET", url)
    for _ in range(_MAX_REDIRECTS + 1):
        reply = await http.send(request, stream=True)
        if reply.next_request is None:
            return reply
        await reply.aclose()
        request = reply.next_request
        parsed_url(str(request.url), "a redirect")
    raise CallError(f"host {quoted(url.host)} redirects more than {_MAX_REDIRECTS} times")


async def paced(chunks: AsyncIterator[bytes], settings: ServerSettings) -> AsyncIterator[bytes]:
    """The chunks, unless their sender stops or is too slow."""
    patience_s = settings.upload_timeout
    while True:
        began_s = time.monotonic()
        try:
            async with asyncio.timeout(patience_s):
                chunk = await anext(chunks, b"")
        except TimeoutError:
            raise UploadStalledError(
                f"the upload stopped for {settings.upload_timeout:g} s (--upload-timeout), or "
                f"stayed below {settings.min_upload_rate} bytes a second (--min-upload-rate)"
            ) from None
        if not chunk:
            return
        # Waiting for the sender uses patience up, and its bytes earn it back.
        patience_s += settings.seconds_earned_by(len(chunk)) - (time.monotonic() - began_s)
        patience_s = min(patience_s, settings.upload_timeout)
        yield chunk
