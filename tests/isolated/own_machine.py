"""Run by test_isolated.py, since these open every address and fill a disk."""

import contextlib
import functools
import json
import subprocess

from harness import floods, spoken
from harness.server import Server, wait_until
from tests.jobs.test_jobs import NAMES, many_windows, result, serving, submit
from tests.server.helpers import HELLO, error_of


def test_listening_beyond_loopback_without_a_key_gets_a_warning():
    with Server("--model", "tiny", "--host", "0.0.0.0", "--wyoming-port", 0) as server:
        assert "with no --api-key" in server.log
        assert "Wyoming has no keys" in server.log


def test_with_a_key_wyoming_answers_only_loopback_and_named_networks():
    named, other = "192.0.2.5", "198.51.100.5"
    for address in (named, other):
        subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
    flags = ["--api-key", "key", "--wyoming-port", 0, "--wyoming-allow", "192.0.2.0/24"]
    with Server("--model", "tiny", *flags) as server:
        for address, reply in (("127.0.0.1", "pong"), (named, "pong"), (other, "error")):
            port = floods.wyoming_port(server)
            with floods.sockets(port, 1, b'{"type": "ping"}\n', address) as (connection,):
                assert json.loads(connection.makefile().readline())["type"] == reply
        assert f"address {other} may not use Wyoming (--wyoming-allow)" in server.log


def test_a_full_disk_refuses_new_work_and_holds_jobs(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", tmp_path], check=True)
    with serving(tmp_path / "data", "--tmp-dir", tmp_path) as server:
        done = submit(server, HELLO)
        result(server, done)
        job, unwanted = (submit(server, many_windows()) for _ in range(2))
        # A transaction's journal frees some room when it ends.
        with (tmp_path / "filler").open("wb", buffering=0) as filler:

            def fill_and_look(job):
                with contextlib.suppress(OSError):
                    while True:
                        filler.write(bytes(1 << 20))
                return (found := server.http.get(job).json()).get("warnings") and found

            for each in (job, unwanted):
                waiting = wait_until(functools.partial(fill_and_look, each))
                assert (waiting["status"], "no room" in waiting["warnings"][0]) == ("queued", True)
            assert server.http.delete(done).json()["deleted"]
            fill_and_look(job)
        assert "--tmp-dir" in error_of(server.post(many_windows()), 507)["message"]
        assert "--data-dir" in error_of(server.post(HELLO, route="/v1/jobs"), 507)["message"]
        assert "welcome" in server.transcribe(HELLO)["text"]
        assert server.http.delete(unwanted).json()["status"] == "cancelled"  # which makes room
        assert spoken.landmarks_in(result(server, job).text) == NAMES
        assert len(server.http.get("/v1/jobs").json()["data"]) == 2
