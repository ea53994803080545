"""Uploads that can stop half way or hang up, which ordinary clients will not do."""

import contextlib
import http.client

from harness.server import TRANSCRIPTIONS

MULTIPART = {"content-type": "multipart/form-data; boundary=cut-here"}


def multipart(audio, **fields):
    def part(name, content):
        head = f'--cut-here\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'
        return head.encode() + content + b"\r\n"

    parts = [part(name, str(value).encode()) for name, value in fields.items()]
    return b"".join([*parts, part("file", audio), b"--cut-here--\r\n"])


@contextlib.contextmanager
def open_upload(server, audio, share=1.0, headers=None, route=TRANSCRIPTIONS, **fields):
    """Sends the first `share` of a request's body, and hangs up at the end of the `with` block."""
    body = multipart(audio, **fields)
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)
    try:
        headers = MULTIPART | {"content-length": len(body)} | (headers or {})
        connection.request("POST", route, body[: int(share * len(body))], headers)
        yield connection
    finally:
        connection.close()
