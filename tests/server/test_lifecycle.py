"""Cancellation, swaps and shutdown in a real server process, for each engine."""

import contextlib
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import floods, spoken
from harness.audio import wav
from harness.raw_client import open_upload
from harness.server import Server, wait_until
from tests.jobs.test_jobs import result, submit
from tests.server.helpers import HELLO, Switches, error_of, events_of, long_recording, raw_error_of


@pytest.fixture(scope="module", params=["whisper", "gguf"])
def model_flags(request):
    if request.param == "gguf":
        return ["--model", request.getfixturevalue("ggml_tiny"), "--engine", "gguf"]
    return ["--model", "tiny"]


@pytest.fixture(scope="module")
def running(model_flags, tmp_path_factory):
    spool = tmp_path_factory.mktemp("spool")
    with Server(*model_flags, "--tmp-dir", spool, "--workers", 2) as server:
        server.spooled = lambda: [
            link
            for link in Path(f"/proc/{server.process.pid}/fd").iterdir()
            if str(spool) in target_of(link)
        ]
        yield server


def target_of(link):
    with contextlib.suppress(OSError):
        return os.readlink(link)
    return ""


def exits_cleanly(server):
    assert server.process.wait(timeout=60) == 0
    assert "Traceback" not in server.log


@pytest.mark.parametrize("moment", ["uploading", "running", "streaming"])
def test_a_hang_up_frees_everything(running, moment):
    gone = running.metric("requests_total", status="499")
    share = 0.5 if moment == "uploading" else 1
    finished_s = running.metric("audio_seconds_total")
    with open_upload(running, long_recording(), share, stream=moment == "streaming"):
        wait_until(running.spooled)
        wait_until(lambda: running.metric("uploads" if share < 1 else "windows_running"))
    wait_until(lambda: running.metric("requests_total", status="499") == gone + 1)
    assert running.metric("audio_seconds_total") == finished_s  # it did not run to its end
    for gauge in (
        "uploads",
        "queue_depth",
        "requests_running",
        "windows_waiting",
        "windows_running",
    ):
        assert running.metric(gauge) == 0
    assert running.spooled() == []
    wait_until(lambda: running.log.count("status=499") == gone + 1)


def test_a_short_request_passes_a_long_one(running):
    with open_upload(running, long_recording(), language="en"):
        wait_until(lambda: running.metric("windows_running") >= 2)
        assert "welcome" in running.transcribe(HELLO)["text"]
        assert running.metric("requests_running") == 1


@pytest.mark.parametrize(
    ("model_flags", "batch", "spare"),
    [("whisper", 16, 1), ("gguf", 1, 0)],
    indirect=["model_flags"],
)
@pytest.mark.parametrize("workers", [1, 2])
def test_a_long_request_reads_only_a_batch_ahead(model_flags, batch, spare, workers, tmp_path):
    def windows():
        return server.metric("windows_running"), server.metric("windows_waiting")

    switches = Switches(tmp_path)
    with (
        Server(*model_flags, "--workers", workers, env=switches.env) as server,
        switches.on("stand still"),
        open_upload(server, long_recording(), language="en"),
    ):
        wait_until(lambda: windows() == (workers * batch, workers * spare))
        time.sleep(1)  # in which a reader that did not stop would add windows
        assert windows() == (workers * batch, workers * spare)


def test_swaps_fail_no_request(running, model_flags, tmp_path):
    def load(model):
        return running.http.post("/load", files={"model": (None, str(model))})

    (tmp_path / "bad.bin").write_bytes(b"GGUF" + b"\xff" * 100)
    with open_upload(running, long_recording()), ThreadPoolExecutor(8) as threads:
        wait_until(lambda: running.metric("windows_running"))
        loads = threads.map(
            load, [model_flags[1], tmp_path / "bad.bin", model_flags[1], tmp_path / "no"]
        )
        replies = threads.map(running.transcribe, map(spoken.PATHS.get, spoken.SENTENCES[:4]))
        assert [(r.status_code, r.text[:9]) for r in loads] == [
            (200, "Load was "),
            (400, '{"error":'),
        ] * 2
        assert [spoken.landmarks_in(r["text"]) for r in replies] == [
            [n] for n in spoken.SENTENCES[:4]
        ]
        assert running.metric("models_in_memory") == 2  # the long request keeps its model
        assert running.metric("requests_running") == 1
    wait_until(lambda: running.metric("models_in_memory") == 1)
    assert running.http.get("/health").status_code == 200


def test_shutdown_lets_running_requests_finish(model_flags, tmp_path):
    names, switches = spoken.SENTENCES * 2, Switches(tmp_path)
    with (
        Server(*model_flags, "--shutdown-grace", 200, env=switches.env) as server,
        contextlib.ExitStack() as stack,
    ):
        with switches.on("stand still"):
            started = stack.enter_context(open_upload(server, wav(spoken.in_a_row(names))))
            uploading = stack.enter_context(open_upload(server, HELLO, share=0.5))
            wait_until(lambda: server.metric("requests_running") and server.metric("uploads"))
            server.process.send_signal(signal.SIGTERM)
            assert "shutting down" in raw_error_of(uploading, 503)
            assert server.http.get("/health").json() == {"status": "shutting down"}
            assert server.post(HELLO).headers["retry-after"] == "2"
        assert spoken.landmarks_in(started.getresponse().read().decode()) == names
        exits_cleanly(server)


@pytest.mark.parametrize(
    ("model_flags", "grace_s", "signals"),
    [("whisper", 0.5, 1), ("whisper", 500, 2), ("gguf", 0.5, 1)],
    indirect=["model_flags"],
)
def test_the_grace_ends_by_time_or_a_second_signal(model_flags, grace_s, signals):
    with (
        Server(*model_flags, "--shutdown-grace", grace_s) as server,
        contextlib.ExitStack() as stack,
    ):
        streamed = stack.enter_context(open_upload(server, long_recording(), stream=True))
        wait_until(lambda: server.metric("requests_running") == 1)
        plain = stack.enter_context(open_upload(server, long_recording()))
        wait_until(lambda: server.metric("requests_running") == 2)
        for _ in range(signals):
            server.process.send_signal(signal.SIGINT)
            wait_until(lambda: "shutting down" in server.log)
        assert "shutting down" in raw_error_of(plain, 503)
        assert (
            "shutting down"
            in events_of(streamed.getresponse().read().decode())[-1]["error"]["message"]
        )
        exits_cleanly(server)


def test_loading_is_reported_and_a_signal_ends_a_download(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}",
            "HF_HOME": str(tmp_path),
        }
        with Server("--model", "tiny", wait=False, env=env) as server, silent_hub.accept()[0]:
            health = server.http.get("/health")
            assert (health.status_code, health.json()) == (503, {"status": "loading model"})
            assert "loading" in error_of(server.post(HELLO), 503)["message"]
            server.process.terminate()
            exits_cleanly(server)


def test_a_signal_during_conversion_leaves_no_file(tiny, tmp_path, tmp_path_factory):
    switches = Switches(tmp_path_factory.mktemp("switches"))
    with (
        switches.on("finish no draft"),
        Server("--model", "tiny", "--cache-dir", tmp_path, wait=False, env=switches.env) as server,
    ):
        wait_until(lambda: list(tmp_path.glob(".*.partial/*")))
        server.process.terminate()
        exits_cleanly(server)
    assert list(tmp_path.glob(".*")) == []


def test_request_timeout_and_keep_alive():
    with (
        Server("--model", "tiny", "--request-timeout", 6) as server,
        ThreadPoolExecutor(1) as thread,
    ):
        an_hour = floods.long_mp3(60)  # in few bytes, so that its stream begins at once
        streamed = thread.submit(server.post, an_hour, stream="true")
        assert "--request-timeout" in error_of(server.post(an_hour), 504)["message"]
        assert ": keep-alive\n\n" in streamed.result().text
        assert events_of(streamed.result().text)[-1]["error"]["code"] == "timeout"
        assert server.metric("windows_running") == 0


def test_engine_faults(tmp_path):
    switches = Switches(tmp_path)
    with Server("--model", "tiny", env=switches.env) as server, ThreadPoolExecutor(3) as threads:
        for fault, status in (("fail this window", 500), ("kill the worker once", 200)):
            replies = threads.map(lambda prompt: server.post(HELLO, prompt=prompt), ["", fault, ""])
            assert [reply.status_code for reply in replies] == [200, status, 200]
        assert "a worker died" in server.log
        streamed = server.post(HELLO, prompt="fail this window", stream="true")
        assert events_of(streamed.text)[-1]["error"]["type"] == "server_error"
        assert server.http.get("/health").is_success  # one bad request is no reason to reload
        assert "reloading" not in server.log

        error_of(server.post(HELLO, prompt="kill the engine"), 503)
        wait_until(lambda: server.http.get("/health").is_success)
        assert "welcome" in server.transcribe(HELLO)["text"]
        assert server.log.count("reloading") == 1

        with switches.on("lose the device"):  # every window fails, in a reloaded model too
            error_of(server.post(HELLO), 500)
            job = submit(server, HELLO)
            while "still does not work" not in server.log:
                health = server.http.get("/health")
                assert (health.status_code, health.json()["status"]) == (503, "engine failed")
                time.sleep(0.05)
            assert "engine has failed" in error_of(server.post(HELLO), 503)["message"]
            assert "engine has failed" in server.http.get(job).json()["warnings"][0]
        wait_until(lambda: server.http.get("/health").is_success)
        assert "welcome" in server.transcribe(HELLO)["text"]
        assert "welcome" in result(server, job).text
        wait_until(lambda: server.metric("models_in_memory") == 1)
