"""Where the server may call out to: the rule of --allow-url, and a transport that keeps to it."""

import asyncio
import contextlib
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx2

from earful.errors import ForbiddenError, quoted
from earful.request.settings import HOST_NAME

_PUBLIC = "public"
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_IPV6 = ip_network("2000::/3")
# Python calls some of these global: protocol assignments, and Azure's services for its hosts.
_NOT_PUBLIC = tuple(map(ip_network, ("192.0.0.0/24", "168.63.129.16")))
# Not asyncio's own threads: a name server that never answers would hold up other replies.
_look_ups = ThreadPoolExecutor(8, "names")


def allows(rules: Sequence[str], host: str, address: str) -> bool:
    """Whether the server may connect to `address`, which is where a URL's `host` leads."""
    target = ip_address(address)
    target = getattr(target, "ipv4_mapped", None) or target
    return (
        _names(rules, host)
        or (_PUBLIC in rules and _is_public(target))
        or any(target in ip_network(rule) for rule in rules if not HOST_NAME.fullmatch(rule))
    )


def _names(rules: Sequence[str], host: str) -> bool:
    name = host.lower().removesuffix(".")
    return name != _PUBLIC and name in rules


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.sixtofour
        return _is_public(inner) if inner else address.is_global and address in _GLOBAL_IPV6
    is_special = address.is_multicast or any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not is_special


async def allowed_addresses(url: httpx2.URL, rules: Sequence[str]) -> list[str]:
    """Never empty. One message for every refusal keeps the names of a private network secret."""
    if not rules:
        raise ForbiddenError("this server calls no URL unless it is started with --allow-url")
    host, found = url.raw_host.decode(), []
    # A look-up is a message to the name's owner too, so none is made that cannot succeed.
    if _names(rules, host) or any(r == _PUBLIC or not HOST_NAME.fullmatch(r) for r in rules):
        with contextlib.suppress(OSError, UnicodeError):
            found = await asyncio.wrap_future(_look_ups.submit(socket.getaddrinfo, host, None))
    addresses = dict.fromkeys(str(address[0]) for *_, address in found)
    if allowed := [address for address in addresses if allows(rules, host, address)]:
        return allowed
    raise ForbiddenError(f"host {quoted(host)} is unknown, or is not allowed (--allow-url)")


class AllowedTransport(httpx2.AsyncHTTPTransport):
    """Connects to the very address that it has judged, so a name cannot change in between."""

    def __init__(self, rules: Sequence[str]) -> None:
        # A connection's certificate was checked for one name, and an address may have many.
        super().__init__(limits=httpx2.Limits(max_keepalive_connections=0))
        self._rules = rules

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        def sent_to(address: str) -> httpx2.Request:
            return httpx2.Request(
                request.method, request.url.copy_with(host=address),
                headers=request.headers, stream=request.stream,
                extensions={**request.extensions, "sni_hostname": request.url.raw_host.decode()},
            )  # fmt: skip

        *earlier, last = await allowed_addresses(request.url, self._rules)
        for address in earlier:
            with contextlib.suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return await super().handle_async_request(sent_to(address))
        return await super().handle_async_request(sent_to(last))
