"""Who may do what: keys, origins, and the routes that change the server."""

import asyncio
import base64
import contextlib
import hashlib
import hmac
import ipaddress
import itertools
import re
from collections.abc import Sequence
from urllib.parse import unquote_to_bytes, urlsplit

from starlette.requests import HTTPConnection

from earful.errors import ForbiddenError, KeyRequiredError, quoted
from earful.request.settings import ServerSettings
from earful.server.http.local_peer import is_own_user

KEY_SCHEMES = ("bearer", "token")  # before the key, in a header or among the subprotocols
_KEY_SUBPROTOCOL = "openai-insecure-api-key."
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_EXPOSED_HEADERS = (
    "x-request-id, openai-processing-ms, x-earful-warnings, x-earful-model, retry-after"
)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
# Our page sends this header. CORS never allows it, so a browser sends it to no other origin.
_OWN_PAGE_HEADER = "x-earful-page"
# An address, or a name that a stranger's DNS cannot point at this server.
_PRIVATE_HOST = re.compile(r"[\d.]+|[^.]+|.+\.(localhost|local|lan|internal|home\.arpa)")


def is_loopback(host: str | None) -> bool:
    return host == "localhost" or _is_within(host, ("127.0.0.0/8", "::1"))


def _is_within(host: str | None, networks: Sequence[str]) -> bool:
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in ipaddress.ip_network(each) for each in networks)


def check_wyoming_client(host: str, settings: ServerSettings) -> None:
    """Wyoming cannot carry a key, so on a server with keys the client's address stands for one."""
    is_open = not (settings.api_key or settings.wyoming_allow)
    if not (is_open or is_loopback(host) or _is_within(host, settings.wyoming_allow)):
        raise ForbiddenError(f"address {host} may not use Wyoming (--wyoming-allow)")


def check_key(request: HTTPConnection, settings: ServerSettings) -> str:
    """Returns a name for the key that is safe to store; empty on a server without keys."""
    if not settings.api_key:
        return ""
    if not offered_keys(request):
        raise KeyRequiredError("this server needs a key: send 'Authorization: Bearer KEY'")
    key = _matching_key(request, (*settings.api_key, *settings.admin_key))
    if key is None:
        raise KeyRequiredError("the API key is wrong")
    return hashlib.sha256(key).hexdigest()


def client_of(request: HTTPConnection, settings: ServerSettings) -> str:
    """Who the request counts against, in turns and limits: its key, or else its address."""
    return check_key(request, settings) or client_at(request.client.host if request.client else "")


def client_at(host: str) -> str:
    """A name for an address that is safe to store. One IPv6 subscriber has a whole /64."""
    with contextlib.suppress(ValueError):
        address = ipaddress.IPv6Address(host)
        host = str(address.ipv4_mapped or address.packed[:8].hex())
    return hashlib.sha256(host.encode()).hexdigest()


def has_admin_key(request: HTTPConnection, settings: ServerSettings) -> bool:
    return _matching_key(request, settings.admin_key) is not None


def _matching_key(request: HTTPConnection, keys: Sequence[str]) -> bytes | None:
    offers, encoded = offered_keys(request), [key.encode() for key in keys]
    # Every key is compared, so that the time taken says nothing about them.
    matches = [key for key in encoded for offer in offers if hmac.compare_digest(offer, key)]
    return matches[0] if matches else None


def offered_keys(request: HTTPConnection) -> list[bytes]:
    subprotocols = request.scope.get("subprotocols", ())
    for before, name in itertools.pairwise(["", *subprotocols]):
        if name.startswith(_KEY_SUBPROTOCOL) or before.lower() in KEY_SCHEMES:
            key = name.removeprefix(_KEY_SUBPROTOCOL)
            return [key.encode(), unquote_to_bytes(key)]  # browsers allow few characters here
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    is_key = scheme.lower() in KEY_SCHEMES
    offered = bearer.strip() if is_key else request.headers.get("x-api-key", "")
    if not offered and scheme.lower() == "basic":  # Bazarr can give a key only in its URL
        with contextlib.suppress(ValueError):
            return [base64.b64decode(bearer).partition(b":")[2]]
    return [offered.encode("latin-1")] if offered else []


async def check_admin(request: HTTPConnection, settings: ServerSettings) -> None:
    """Guards the routes that change the server."""
    if settings.admin_key and not has_admin_key(request, settings):
        raise ForbiddenError("this route needs the admin key (--admin-key)")
    await check_trusted(request, settings)


async def check_trusted(request: HTTPConnection, settings: ServerSettings) -> None:
    """The caller has a key, or is a program of the server's own user.

    That user's browser calls loopback for any web page, so Host and Origin must be local too.
    """
    if settings.api_key or has_admin_key(request, settings):
        return
    headers, peer = request.headers, request.client
    places = [f"//{headers.get('host', '')}", *headers.getlist("origin")]
    if not (
        peer
        and is_loopback(peer.host)
        and all(is_loopback(_host_of(place)) for place in places)
        and not any(name in headers for name in _PROXY_HEADERS)
        and await asyncio.to_thread(is_own_user, peer.port, request.scope["server"][1])
    ):
        raise ForbiddenError(
            "this route is only for programs of the server's own user on its own machine, "
            "unless the server is started with --api-key or --admin-key"
        )


def check_origin(request: HTTPConnection, settings: ServerSettings) -> None:
    """A browser posts a form to any origin, and only hides the reply. So we refuse the work."""
    origin = request.headers.get("origin")
    if origin and not (_allowed_origin(request, settings) or _is_own_page(request, origin)):
        raise ForbiddenError(f"origin {quoted(origin)} is not allowed (--cors-origin)")


def check_job_origin(request: HTTPConnection, settings: ServerSettings) -> None:
    """Jobs take up disk, and URLs reach other hosts, so not every page may ask for them."""
    origin = request.headers.get("origin")
    if not origin or settings.api_key or has_admin_key(request, settings):
        return
    # A stranger's page can point its own name at this server, but then has no certificate for it.
    is_sure = origin.startswith("https://") or _PRIVATE_HOST.fullmatch(_host_of(origin) or "")
    if not (_is_named(origin, settings) or (is_sure and _is_own_page(request, origin))):
        raise ForbiddenError(
            f"origin {quoted(origin)} may use jobs and URLs only with a key, "
            "or if --cors-origin names it"
        )


def _is_own_page(request: HTTPConnection, origin: str) -> bool:
    # Behind a proxy we cannot know the scheme of our own page, so the origin's is taken.
    own = f"{origin.partition('://')[0]}://{request.headers.get('host')}"
    return _OWN_PAGE_HEADER in request.headers or _canonical(origin) == _canonical(own)


def _is_named(origin: str, settings: ServerSettings) -> bool:
    return _canonical(origin) in map(_canonical, settings.cors_origin)


def cors_headers(request: HTTPConnection, settings: ServerSettings) -> dict[str, str]:
    origin = _allowed_origin(request, settings)
    headers = {} if origin == "*" else {"vary": "Origin"}
    if origin:
        asked = request.headers.get("access-control-request-headers", "")
        if _OWN_PAGE_HEADER in asked.lower() or "*" in asked:  # "*" would allow every header
            asked = ""
        headers |= {
            "access-control-allow-origin": origin,
            "access-control-allow-methods": "GET, POST, DELETE, OPTIONS",
            "access-control-allow-headers": asked or "Content-Type, Authorization",
            "access-control-expose-headers": _EXPOSED_HEADERS,
        }
    return headers


def _allowed_origin(request: HTTPConnection, settings: ServerSettings) -> str | None:
    if not settings.cors_origin or "*" in settings.cors_origin:
        return "*"
    origin = request.headers.get("origin")
    return origin if origin and _is_named(origin, settings) else None


def _canonical(origin: str) -> str:
    origin = origin.strip().rstrip("/").lower()
    return origin.removesuffix(_DEFAULT_PORTS.get(origin.partition("://")[0], ""))


def _host_of(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None
