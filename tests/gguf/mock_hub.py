"""A model hub on loopback, whose every repository holds the same files."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c" * 40


@contextlib.contextmanager
def mock_hub(files, stall=None, refusal=None, listed_commit=COMMIT):
    """Yields the hub's URL. If the event `stall` is given, a download stops halfway and sets it.

    `refusal` is a part of the paths to refuse, the status, and the hub's code for the error.
    `listed_commit` is where the listing says that the branch is. Only COMMIT has files.
    """
    closing = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = self.path.partition("?")[0]
            if listed_commit != COMMIT and listed_commit in path:
                self.send_error(404)
                return b""
            if refusal and refusal[0] in path:
                self.send_response(refusal[1])
                self.send_header("x-error-code", refusal[2])
                self.end_headers()
                return b""
            if "/resolve/" in path:
                body = files[path.rpartition("/")[2]]
            elif "/tree/" in path:
                listed = [
                    {"type": "file", "path": n, "size": len(b), "oid": hashlib.sha1(b).hexdigest()}
                    for n, b in files.items()
                ]
                body = json.dumps(listed).encode()
            else:
                siblings = [{"rfilename": name} for name in files]
                listing = {"id": "a/b", "sha": listed_commit, "siblings": siblings}
                body = json.dumps(listing).encode()
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.send_header("etag", f'"{hashlib.sha1(body).hexdigest()}"')
            self.send_header("x-repo-commit", COMMIT)
            self.end_headers()
            return body

        def do_GET(self):
            body = self.do_HEAD()
            if stall and "/resolve/" in self.path:
                self.wfile.write(body[: len(body) // 2])
                stall.set()
                closing.wait(60)
            else:
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            closing.set()
            server.shutdown()
