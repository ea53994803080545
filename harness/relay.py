"""Stands before a server on loopback, as a load balancer does, so that another can replace it."""

import contextlib
import socket
import socketserver
import threading


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.server, self.port = server, self.server_address[1]
        self.replies = []  # what came back on each connection
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.server.port)) as behind:
            threading.Thread(
                target=_copy, args=[self.request, behind, bytearray()], daemon=True
            ).start()
            self.server.replies.append(reply := bytearray())
            _copy(behind, self.request, reply)


def _copy(source, target, record):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
            record += data
        target.shutdown(socket.SHUT_WR)
