"""Opens the server's listening sockets."""

import socket
import sys

from earful.errors import BindError
from earful.server.http.access import is_loopback

_UNREAD_REPLY_MS = 300_000


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port), family=family, backlog=2048, dualstack_ipv6=host == "::"
        )
    except (OSError, TypeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BindError(f"cannot listen on {host}:{port}: {cause}") from None
    # Connections inherit these options. Without the first, a reply's body would wait for the ACK
    # of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # These end the connection of a client that lost its network, or never reads its reply.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if sys.platform == "linux":
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_REPLY_MS)
    return listener


def is_private(listener: socket.socket) -> bool:
    return is_loopback(listener.getsockname()[0])
