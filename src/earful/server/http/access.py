"""Who may do what: keys, origins, and the routes that change the server."""

import base64
import contextlib
import hashlib
import hmac
import ipaddress
from collections.abc import Sequence
from urllib.parse import unquote_to_bytes, urlsplit

from starlette.requests import HTTPConnection

from earful.errors import ForbiddenError, KeyRequiredError, quoted
from earful.request.settings import ServerSettings

_KEY_SUBPROTOCOL = "openai-insecure-api-key."
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_EXPOSED_HEADERS = (
    "x-request-id, openai-processing-ms, x-earful-warnings, x-earful-model, retry-after"
)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def is_loopback(host: str | None) -> bool:
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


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
    for name in request.scope.get("subprotocols", ()):
        if name.startswith(_KEY_SUBPROTOCOL):
            key = name.removeprefix(_KEY_SUBPROTOCOL)
            return [key.encode(), unquote_to_bytes(key)]  # browsers allow few characters here
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    offered = bearer.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")
    if not offered and scheme.lower() == "basic":  # Bazarr can give a key only in its URL
        with contextlib.suppress(ValueError):
            return [base64.b64decode(bearer).partition(b":")[2]]
    return [offered.encode("latin-1")] if offered else []


def check_admin(request: HTTPConnection, settings: ServerSettings) -> None:
    """Guards the routes that change the server."""
    if settings.admin_key and not has_admin_key(request, settings):
        raise ForbiddenError("this route needs the admin key (--admin-key)")
    check_trusted(request, settings)


def check_trusted(request: HTTPConnection, settings: ServerSettings) -> None:
    """The caller has a key, or is a program on this machine.

    A web page that the user visits can call loopback too, so Host and Origin must be local.
    """
    if settings.api_key or has_admin_key(request, settings):
        return
    headers = request.headers
    places = [f"//{headers.get('host', '')}", *headers.getlist("origin")]
    if not (
        request.client
        and is_loopback(request.client.host)
        and all(is_loopback(_host_of(place)) for place in places)
        and not any(name in headers for name in _PROXY_HEADERS)
    ):
        raise ForbiddenError(
            "this route is only for direct clients on the server's own machine, "
            "unless the server is started with --api-key"
        )


def check_origin(request: HTTPConnection, settings: ServerSettings) -> None:
    """A browser posts a form to any origin, and only hides the reply. So we refuse the work."""
    origin = request.headers.get("origin")
    if origin is None or _allowed_origin(request, settings):
        return
    # Behind a proxy we cannot know the scheme of our own page, so the origin's is taken.
    own = f"{origin.partition('://')[0]}://{request.headers.get('host')}"
    if _canonical(origin) != _canonical(own):
        raise ForbiddenError(f"origin {quoted(origin)} is not allowed (--cors-origin)")


def cors_headers(request: HTTPConnection, settings: ServerSettings) -> dict[str, str]:
    origin = _allowed_origin(request, settings)
    headers = {} if origin == "*" else {"vary": "Origin"}
    if origin:
        asked = request.headers.get("access-control-request-headers")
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
    is_listed = origin and _canonical(origin) in map(_canonical, settings.cors_origin)
    return origin if is_listed else None


def _canonical(origin: str) -> str:
    origin = origin.strip().rstrip("/").lower()
    return origin.removesuffix(_DEFAULT_PORTS.get(origin.partition("://")[0], ""))


def _host_of(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None
