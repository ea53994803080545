"""A web server on loopback, which offers audio and takes callbacks."""

import gzip
import http.server
import threading
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from harness.server import wait_until

REFUSAL = b"the secret page"


class Call(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Site(http.server.ThreadingHTTPServer):
    """A path is answered by the next of its `statuses`, and then by its entry in `files`.

    The query may have `to`, a redirect, and `how`: unstated, gzip, cut, or held until `released`.
    """

    def __init__(self, files, host="127.0.0.1", tls=None):
        super().__init__((host, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.files, self.statuses, self.calls = files, {}, []
        self.released = threading.Event()
        self.url = f"http://{host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def calls_to(self, path, count=1):
        return wait_until(lambda: (own := self.seen(path))[count - 1 :] and own)

    def seen(self, path):
        return [call for call in self.calls if call.path == path]

    def handle_error(self, request, client_address):
        """Earful hangs up on what it refuses."""

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        site, url = self.server, urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        site.calls.append(Call(self.command, url.path, dict(self.headers), sent))
        status = site.statuses[url.path].pop(0) if site.statuses.get(url.path) else 200
        body, how = site.files.get(url.path, b"") if status == 200 else REFUSAL, query.get("how")
        self.send_response(302 if "to" in query else status)
        if "to" in query:
            self.send_header("location", query["to"])
        if how == "gzip":
            body = gzip.compress(body)
            self.send_header("content-encoding", "gzip")
        if how != "unstated":
            self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2])
        if how == "held":
            site.released.wait(100)
        if how != "cut":
            self.wfile.write(body[len(body) // 2 :])

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass
