"""Who may do what: keys, origins, and the routes that change the server."""

import hashlib
import hmac
import ipaddress
from urllib.parse import unquote_to_bytes, urlsplit

from starlette.requests import HTTPConnection

from earful.errors import ForbiddenError, KeyRequiredError, quoted
from earful.settings import ServerSettings

_KEY_SUBPROTOCOL = "openai-insecure-api-key."
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_EXPOSED_HEADERS = "x-request-id, openai-processing-ms, x-earful-warnings, retry-after"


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
    offers = _offered_keys(request)
    if not offers:
        raise KeyRequiredError("this server needs a key: send 'Authorization: Bearer KEY'")
    # Every key is compared, so that the time taken says nothing about them.
    keys = [key.encode() for key in settings.api_key]
    matches = [key for key in keys for offer in offers if hmac.compare_digest(offer, key)]
    if not matches:
        raise KeyRequiredError("the API key is wrong")
    return hashlib.sha256(matches[0]).hexdigest()


def _offered_keys(request: HTTPConnection) -> list[bytes]:
    for name in request.scope.get("subprotocols", ()):
        if name.startswith(_KEY_SUBPROTOCOL):
            key = name.removeprefix(_KEY_SUBPROTOCOL)
            return [key.encode(), unquote_to_bytes(key)]  # browsers allow few characters here
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    offered = bearer.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")
    return [offered.encode("latin-1")] if offered else []


def check_admin(request: HTTPConnection, settings: ServerSettings) -> None:
    """Without keys, a web page that the user visits must not reach these routes through them."""
    if settings.api_key:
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
    """Browsers send a form to any origin and only hide the reply, so the work is refused too."""
    origin = request.headers.get("origin")
    if origin is None or _allowed_origin(request, settings):
        return
    if origin.partition("://")[2] != request.headers.get("host"):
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
    return origin if origin in settings.cors_origin else None


def _host_of(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None
