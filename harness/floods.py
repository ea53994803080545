"""What one greedy client can do to a server on loopback. Each flood ends with its `with` block.

The floods come from a second loopback address, so a server without keys sees another client.
"""

import contextlib
import gzip
import io
import json
import re
import socket
import struct
import threading
from fractions import Fraction
from pathlib import Path

import av
import httpx
import numpy as np

from harness import spoken
from harness.audio import RATE
from harness.raw_client import MULTIPART, multipart
from harness.server import TRANSCRIPTIONS, peak_memory_mib

GREEDY = "127.0.0.2"


def http_from(address, server, **options):
    transport = httpx.HTTPTransport(local_address=address)
    return httpx.Client(base_url=server.url, transport=transport, timeout=120, **options)


def wyoming_port(server):
    return int(re.search(r"Wyoming is listening on port (\d+)", server.log)[1])


def request_head(length, route=TRANSCRIPTIONS):
    fields = MULTIPART | {"host": "localhost", "content-length": length}
    lines = [f"POST {route} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, "", ""]).encode()


@contextlib.contextmanager
def sockets(port, count, first_bytes=b"", address=GREEDY):
    with contextlib.ExitStack() as stack:
        opened = []
        for _ in range(count):
            connection = socket.create_connection(("127.0.0.1", port), 60, (address, 0))
            opened.append(stack.enter_context(connection))
            with contextlib.suppress(ConnectionError):
                connection.sendall(first_bytes)
        yield opened


def unfinished_headers(server, count):
    return sockets(server.port, count, b"POST /inference HTTP/1.1\r\nHost: local")


def requests(server, count, audio, **fields):
    body = multipart(audio, **fields)
    return sockets(server.port, count, request_head(len(body)) + body)


@contextlib.contextmanager
def trickling_uploads(server, count, pause_s):
    start = request_head(1_000_000) + multipart(b"")[:-16]
    with sockets(server.port, count, start) as opened:
        has_ended = threading.Event()

        def trickle():
            while not has_ended.wait(pause_s):
                for connection in opened:
                    with contextlib.suppress(OSError):
                        connection.send(b"x")

        thread = threading.Thread(target=trickle)
        thread.start()
        try:
            yield opened
        finally:
            has_ended.set()
            thread.join()


def long_mp3(minutes):
    """Speech in few bytes. MP3 frames can simply be repeated."""
    samples, buffer = spoken.in_a_row(spoken.SENTENCES), io.BytesIO()
    with av.open(buffer, "w", "mp3", options={"write_xing": "0", "id3v2_version": "0"}) as file:
        stream = file.add_stream("libmp3lame", RATE, layout="mono", bit_rate=24_000)
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate = RATE
        file.mux(stream.encode(frame) + stream.encode(None))
    return buffer.getvalue() * round(60 * minutes * RATE / len(samples))


def matroska_with_gap(gap_s):
    buffer = io.BytesIO()
    with av.open(buffer, "w", "matroska") as file:
        stream = file.add_stream("pcm_s16le", RATE, layout="mono")
        for start in (0, 160, gap_s * RATE, gap_s * RATE + 160):
            frame = av.AudioFrame.from_ndarray(np.ones((1, 160), np.int16), "s16", "mono")
            frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), start
            file.mux(stream.encode(frame))
    return buffer.getvalue()


def costly_inputs():
    """Small requests that could cost much: httpx's arguments, and a word of the refusal."""
    layout = struct.pack("<IHHIIHH", 16, 1, 1, 100_000_007, 200_000_014, 2, 16)
    fast_wav = b"RIFF\xf4\x07\0\0WAVEfmt " + layout + b"data\xd0\x07\0\0" + bytes(2000)
    hello, as_json = spoken.PATHS["hello"].read_bytes(), {"content-type": "application/json"}
    nested = {"k" * 1_000_000: dict.fromkeys(map(str, range(900)), 1)}
    keywords = [",".join(f"w{field}x{number}" for number in range(5000)) for field in range(20)]
    return {
        "A 2 KB WAV that declares 100,000,007 Hz": ({"files": {"file": fast_wav}}, "Hz"),
        "A 2 KB Matroska file with a gap of 23 h": (
            {"files": {"file": matroska_with_gap(23 * 3600)}}, "gaps"
        ),
        "A 1 MB JSON key over 900 fields": (
            {"content": json.dumps(nested), "headers": as_json}, "name of field"
        ),
        "12 MB of JSON `{}`": (
            {"content": '{"a":[' + "{}," * 4_000_000 + "{}]}", "headers": as_json}, "brackets"
        ),
        "4 MB of empty gzip members": (
            {"content": gzip.compress(b"") * 200_000, "headers": {"content-encoding": "gzip"}},
            "members",
        ),
        "100,000 keywords": ({"files": {"file": hello}, "data": {"keywords": keywords}}, "keyword"),
    }  # fmt: skip


def memory_added_mib(server, action):
    """The action's result, and by how much the server's peak memory rose meanwhile."""
    pid = server.process.pid
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    before_mib = peak_memory_mib(pid)
    return action(), peak_memory_mib(pid) - before_mib
