"""One client must not take a real server from the others. Latency is the stress benchmark's."""

import contextlib
import http.client
import inspect
import json
import re
import resource
import select
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from uvicorn.protocols.http.h11_impl import H11Protocol
from websockets.exceptions import ConnectionClosedOK

from earful.host.resources import usable_cores
from earful.server.http import connections
from earful.server.http.access import client_at
from harness import floods, spoken
from harness.audio import pcm16, wav
from harness.floods import GREEDY
from harness.raw_client import multipart
from harness.server import TRANSCRIPTIONS, Server, wait_until
from tests.jobs.test_jobs import result, submit
from tests.live.test_realtime import MANUAL, client_of
from tests.server.helpers import HELLO, Switches, error_of

PROXY = "127.0.0.3"
MAX_QUEUE = 24


@pytest.fixture(scope="module")
def switches(tmp_path_factory):
    return Switches(tmp_path_factory.mktemp("switches"))


@pytest.fixture(scope="module")
def running(switches):
    with Server(
        "--model", "tiny", "--max-queue", MAX_QUEUE, "--max-uploads", 100, "--max-spool", "250MB",
        "--max-connections", 8, "--wyoming-port", 0, "--trusted-proxy", PROXY,
        "--cors-origin", "*", "--cors-origin", "https://named.example",
        "--header-timeout", 2, "--upload-timeout", 3, "--idle-timeout", 3, env=switches.env,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1024)),
    ) as server:  # fmt: skip
        yield server


@pytest.fixture
def server(running):
    yield running
    gauges = ("uploads", "queue_depth", "requests_running", "live_connections", "jobs_running")
    wait_until(lambda: not any(map(running.metric, gauges)))
    assert "Traceback" not in running.log


def refusal_on(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply.status, json.load(reply)["error"]["message"]


def is_closed(connection):
    with contextlib.suppress(ConnectionError):
        return connection.recv(1) == b""
    return True


def answered(sockets):
    poll = select.poll()
    for connection in sockets:
        poll.register(connection, select.POLLIN)
    return len(poll.poll(0))


def test_unfinished_headers_are_shed_and_time_out(server):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE) == (1024, 1024)
    with floods.unfinished_headers(server, 1500) as opened:
        server.close_connections()
        assert "welcome" in server.transcribe(HELLO)["text"]
        assert all(map(is_closed, opened))
    assert 0 < server.log.count("so the oldest is closed") <= 42
    assert "cannot accept" not in server.log


@pytest.mark.parametrize(
    "request_", [b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n", b""], ids=["second", "first"]
)
def test_headers_that_trickle_time_out(server, request_):
    with floods.sockets(server.port, 1, request_) as (connection,):
        if request_:
            reply = http.client.HTTPResponse(connection)
            reply.begin()
            reply.read()
        connection.sendall(b"GET /")
        with pytest.raises(ConnectionError):
            for _ in range(600):
                connection.sendall(b"a")
                time.sleep(0.05)


def test_trickling_uploads_count_only_against_their_client_and_are_dropped(server):
    with floods.trickling_uploads(server, 100, pause_s=0.2) as opened:
        wait_until(lambda: server.metric("uploads") == 100)
        with floods.sockets(server.port, 1, floods.request_head(1000)) as (one_more,):
            assert "--max-uploads" in refusal_on(one_more)[1]
        assert server.metric("queue_depth") == 0
        assert "welcome" in server.transcribe(HELLO)["text"]
        status, message = refusal_on(opened[0])
        assert (status, "--min-upload-rate" in message) == (408, True)


def test_a_slow_link_works(server):
    body = multipart(spoken.PATHS["yes"].read_bytes())
    with floods.sockets(server.port, 1, floods.request_head(len(body))) as (connection,):
        for start in range(0, 4000, 1000):  # 1 KB a second, for longer than --upload-timeout
            connection.sendall(body[start : start + 1000])
            time.sleep(1)
        connection.sendall(body[4000:])
        assert connection.recv(12) == b"HTTP/1.1 200"


def test_a_client_may_claim_half_of_the_disk(server):
    def claim(megabytes):
        return floods.sockets(server.port, 1, floods.request_head(megabytes * 10**6))

    with claim(126) as (too_large,):
        assert refusal_on(too_large)[0] == 413
    with claim(100):
        wait_until(lambda: server.metric("uploads"))
        with claim(30) as (second,):
            status, message = refusal_on(second)
        assert (status, "--max-spool" in message) == (429, True)
        assert "welcome" in server.transcribe(HELLO)["text"]


def test_a_full_queue_refuses_its_filler_early_and_serves_another_client_first(server, switches):
    audio = spoken.PATHS["garden"].read_bytes()
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        with switches.on("stand still"):
            admitted = []
            while server.metric("queue_depth") < MAX_QUEUE or not server.metric("windows_waiting"):
                admitted += stack.enter_context(floods.requests(server, 4, audio))
                wait_until(lambda: not server.metric("uploads"))
            wait_until(lambda: server.metric("windows_waiting") == server.metric("queue_depth"))
            admitted += stack.enter_context(floods.requests(server, MAX_QUEUE, audio))
            wait_until(lambda: server.metric("queue_depth") >= MAX_QUEUE)
            with floods.sockets(server.port, 1, floods.request_head(1000)) as (unsent,):
                status, message = refusal_on(unsent)
            assert (status, "--max-queue" in message) == (429, True)
            for address, named, status in ((PROXY, GREEDY, 429), (GREEDY, "127.0.0.9", 429),
                                           (PROXY, f"{GREEDY}, 127.0.0.9", 400)):  # fmt: skip
                with floods.http_from(address, server) as client:
                    reply = client.post(TRANSCRIPTIONS, headers={"x-forwarded-for": named})
                assert reply.status_code == status
                assert reply.headers.get("retry-after") == ("2" if status == 429 else None)
            started, served = (
                server.metric("requests_running"),
                server.metric("requests_total", route="transcriptions", status="200"),
            )
            other = thread.submit(server.transcribe, HELLO)
            wait_until(lambda: server.metric("requests_running") == started + 1)  # has a row
        assert "welcome" in other.result()["text"]
        finished = server.metric("requests_total", route="transcriptions", status="200") - served
        assert finished <= started + 1


def test_one_clients_jobs_do_not_hold_up_anothers(server):
    with floods.http_from(GREEDY, server) as greedy:
        audio = floods.long_mp3(120)
        jobs = [greedy.post("/v1/jobs", files={"file": audio}).json()["id"] for _ in range(6)]
        wait_until(lambda: server.metric("jobs_running") == 4)
        assert "welcome" in result(server, submit(server, HELLO)).text
        states = [greedy.get(f"/v1/jobs/{job}").json()["status"] for job in jobs]
        assert states == ["running"] * 4 + ["queued"] * 2
        for job in jobs[::-1]:
            greedy.delete(f"/v1/jobs/{job}")


def test_a_page_may_use_jobs_if_its_origin_is_named(server):
    for origin, status in (("https://named.example", 400), ("https://other.example", 403)):
        error_of(server.http.post("/v1/jobs", headers={"origin": origin}), status)


def test_the_methods_that_we_override_are_still_uvicorns():
    """If uvicorn renamed one, ours would silently never be called."""
    overridden = set(re.findall(r"super\(\)\.(\w+)", inspect.getsource(connections)))
    assert "data_received" in overridden
    assert overridden <= vars(H11Protocol).keys()


def test_long_files_get_no_thread_each(server, switches):
    before = server.usage.num_threads()
    files = floods.requests(server, MAX_QUEUE, floods.long_mp3(2), vad_max_speech_duration_s=2)
    with switches.on("stand still"), files:
        wait_until(
            lambda: server.metric("windows_waiting") + server.metric("windows_running") >= MAX_QUEUE
        )
        # The readers, and the threads for uploads, replies and the jobs folder.
        assert server.usage.num_threads() - before <= 3 * usable_cores() + 12


def test_recordings_of_many_channels_wait_for_each_other(server, switches):
    audio = wav(np.zeros((1600, 26)))
    with ThreadPoolExecutor(6) as threads:
        with switches.on("stand still"):
            fields = {"diarize": 1, "speakers": "channels", "vad": 0, "detect_language": 1}
            replies = [threads.submit(server.post, audio, **fields) for _ in range(6)]
            wait_until(lambda: server.metric("requests_running") >= 4)
            time.sleep(0.5)
            assert server.metric("requests_running") == 128 // 26
        assert [reply.result().status_code for reply in replies] == [200] * 6


def test_idle_live_connections_lock_nobody_out_and_time_out(server):
    with floods.sockets(floods.wyoming_port(server), 9, address="127.0.0.1") as idle:
        wait_until(lambda: answered(idle))
        assert b"--max-connections" in idle[-1].recv(1000)
        with client_of(server) as client:
            client.configure(**MANUAL)
            client.append(pcm16(spoken.samples("river")))
            assert "river" in client.until("completed")[-1]["transcript"]  # its last words
            assert "--idle-timeout" in client.receive()["error"]["message"]
            with pytest.raises(ConnectionClosedOK):
                client.receive()
        assert "--idle-timeout" in idle[0].makefile().read()


def test_an_odd_byte_does_not_survive_a_clear(server):
    with client_of(server) as client:
        client.configure(**MANUAL)
        client.append(b"\x01")
        client.send("input_audio_buffer.clear")
        assert client.say(pcm16(spoken.samples("river")))["transcript"] == spoken.TEXTS["river"]


@contextlib.contextmanager
def memory_capped(server, spare_bytes):
    pid, before = server.process.pid, resource.getrlimit(resource.RLIMIT_DATA)
    cap = server.usage.memory_info().data + spare_bytes
    resource.prlimit(pid, resource.RLIMIT_DATA, (cap, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_DATA, before)


@pytest.mark.parametrize("name", floods.costly_inputs())
def test_a_small_request_cannot_cost_much(server, name):
    arguments, cause = floods.costly_inputs()[name]
    with memory_capped(server, 100 << 20):
        reply = server.http.post(TRANSCRIPTIONS, **arguments, timeout=30)
    assert reply.status_code in (400, 413)
    assert cause in error_of(reply, reply.status_code)["message"]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (lambda: '{"a":[' + "{}," * 4_000_000 + "{}]}", "brackets"),
        (lambda: json.dumps({"type": "input_audio_buffer.append", "audio": "!! " * 4_000_000}),
         "base64"),
    ],
    ids=["objects", "spaces"],
)  # fmt: skip
def test_a_small_live_message_cannot_cost_much(server, message, cause):
    text = message()
    with client_of(server) as client, memory_capped(server, 100 << 20):
        client.socket.send(text)
        assert cause in client.receive()["error"]["message"]


def test_repeated_refusals_are_logged_only_so_often(server):
    for _ in range(200):
        server.http.get("/no-such-page")
    assert server.log.count("/no-such-page ") <= 60
    assert server.metric("requests_total", status="404") == 200


def test_an_ipv6_subscriber_is_one_client():
    assert client_at("2001:db8::1") == client_at("2001:db8::2") != client_at("2001:db8:0:1::1")
    assert client_at("::ffff:192.0.2.1") == client_at("192.0.2.1") != client_at("::ffff:192.0.2.2")
