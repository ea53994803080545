"""Durable jobs, on real server processes."""

import contextlib
import functools
import signal
import sqlite3

import numpy as np
import pysubs2

from harness import spoken
from harness.audio import RATE, wav
from harness.raw_client import open_upload
from harness.server import TRANSCRIPTIONS, Server, wait_until
from tests.server.helpers import (
    FAULTS,
    HELLO,
    THREE,
    error_of,
    long_recording,
    raw_error_of,
    three_windows,
)

NAMES = spoken.SENTENCES * 5


@functools.cache
def many_windows():
    return wav(spoken.in_a_row(NAMES, 2.5))


def serving(folder, *flags, **options):
    return Server("--model", "tiny", "--data-dir", folder, *flags, **options)


def held_from(share, audio):
    """With this `env`, the job cannot end before the test has looked, however fast the machine."""
    return FAULTS | {"HELD_FROM_S": str(share * len(audio) / 2 / RATE)}


def submit(server, audio, **fields):
    reply = server.post(audio, route="/v1/jobs", **fields)
    assert reply.status_code == 202, reply.text
    return f"/v1/jobs/{reply.json()['id']}"


def ended(server, job):
    return wait_until(lambda: (found := server.http.get(job).json())["ended_at"] and found, 200)


def result(server, job, **query):
    assert ended(server, job)["status"] == "done"
    return server.http.get(f"{job}/result", params=query)


def stored(folder, query):
    with contextlib.closing(sqlite3.connect(folder / "jobs.sqlite", 30)) as db:
        return db.execute(query).fetchall()


def test_every_format_and_erasure(tmp_path):
    with serving(tmp_path) as server:
        job = submit(server, three_windows(), prompt="Marmalade.")
        assert ended(server, job)["progress"] == 1
        fields = {"response_format": "verbose_json", "timestamp_granularities": ["word", "segment"]}
        direct = server.transcribe(three_windows(), prompt="Marmalade.", **fields)
        assert result(server, job, **fields).json() == direct
        assert result(server, job).json()["text"] == direct["text"]
        assert result(server, job, response_format="text").text == direct["text"] + "\n"
        srt = result(server, job, response_format="srt", max_line_length=20).text
        lines = [
            line for cue in pysubs2.SSAFile.from_string(srt) for line in cue.plaintext.split("\n")
        ]
        assert (" ".join(lines), max(map(len, lines)) <= 20) == (direct["text"], True)
        error_of(result(server, job, response_format="diarized_json"), 400)
        wait_until(lambda: not list((tmp_path / "audio").iterdir()))
        assert server.http.delete(job).json()["deleted"]
        error_of(server.http.get(job), 404)
        data = (tmp_path / "jobs.sqlite").read_bytes()
        assert b"garden" not in data
        assert b"Marmalade" not in data
        assert job not in server.log


def test_a_killed_job_resumes_without_redoing_windows(tmp_path):
    with serving(tmp_path / "calm") as server:
        expected = result(
            server, submit(server, many_windows()), response_format="verbose_json"
        ).json()
    assert spoken.landmarks_in(expected["text"]) == NAMES
    with serving(tmp_path, env=held_from(0.1, many_windows())) as server:
        job = submit(server, many_windows())  # and is killed at once
    stages = (2, 0.3, signal.SIGKILL), (8, 0.6, signal.SIGTERM), (14, 0.9, signal.SIGKILL)
    for count, share, stop in stages:
        before = stored(tmp_path, "SELECT rowid, * FROM windows")
        with serving(tmp_path, env=held_from(share, many_windows())) as server:
            wanted = max(count, len(before) + 1)
            wait_until(lambda n=wanted: len(stored(tmp_path, "SELECT 1 FROM windows")) >= n)
            server.process.send_signal(stop)
            assert server.process.wait(60) == (0 if stop == signal.SIGTERM else -9)
        assert set(before) <= set(stored(tmp_path, "SELECT rowid, * FROM windows"))
    finished = len(stored(tmp_path, "SELECT 1 FROM windows"))
    assert finished < len(NAMES)
    admissions = tmp_path / "admissions"
    with serving(tmp_path, env=FAULTS | {"ADMISSIONS_FILE": str(admissions)}) as server:
        assert result(server, job, response_format="verbose_json").json() == expected
    assert len(admissions.read_text().split()) == len(NAMES) - finished


def test_a_file_that_keeps_killing_the_server_fails_alone(tmp_path):
    with serving(tmp_path) as server:
        innocent = submit(server, many_windows())
        killer = submit(server, long_recording(), prompt="kill the process")
    for _ in range(4):
        with serving(tmp_path, env=FAULTS, wait=False) as server:
            wait_until(lambda: server.process.poll() or "status=failed" in server.log)
            if server.process.poll() is None:
                break
    with serving(tmp_path) as server:
        assert "the server died 3 times" in ended(server, killer)["error"]["message"]
        assert "died" in error_of(server.http.get(f"{killer}/result"), 409)["message"]
        assert spoken.landmarks_in(result(server, innocent).text) == NAMES
        assert [path.name for path in (tmp_path / "audio").iterdir()] == [killer.split("/")[-1]]


def test_progress_yielding_cancelling_and_the_quota(tmp_path):
    quota = ("--job-quota", len(long_recording()) + 1000)
    with serving(tmp_path, *quota, env=held_from(0.9, long_recording())) as server:
        assert "not audio" in error_of(server.post(b"text" * 99, route="/v1/jobs"), 400)["message"]
        job = submit(server, long_recording())
        assert "--job-quota" in error_of(server.post(HELLO, route="/v1/jobs"), 507)["message"]
        with open_upload(server, long_recording(), share=0, route="/v1/jobs") as unsent:
            assert "--job-quota" in raw_error_of(unsent, 507)
        wait_until(lambda: server.http.get(job).json()["progress"])
        assert "welcome" in server.transcribe(HELLO)["text"]
        peek = server.http.get(job, params={"since": 0}).json()
        assert (peek["status"], "garden" in peek["segments"][0]["text"]) == ("running", True)
        error_of(server.http.get(f"{job}/result"), 409)
        assert server.http.delete(job).json()["status"] == "cancelled"
        assert server.http.get(job).json()["status"] == "cancelled"
        wait_until(lambda: server.metric("windows_running") == server.metric("jobs_running") == 0)
        assert (
            list((tmp_path / "audio").iterdir()) == stored(tmp_path, "SELECT 1 FROM windows") == []
        )
        assert "welcome" in result(server, submit(server, HELLO)).text
        error_of(server.http.get("/v1/jobs", headers={"origin": "https://visited.example"}), 403)


def test_owners_pages_and_retention(tmp_path):
    ann, bob = ({"authorization": f"Bearer {key}"} for key in ("ann-key", "bob-key"))
    flags = ["--api-key", "ann-key", "--api-key", "bob-key"]
    with serving(tmp_path, *flags, client={"headers": ann}) as server:
        jobs = [submit(server, HELLO) for _ in range(3)]
        first = server.http.get("/v1/jobs", params={"limit": 2}).json()
        second = server.http.get("/v1/jobs", params={"after": first["last_id"]}).json()
        assert (first["has_more"], second["has_more"]) == (True, False)
        assert [f"/v1/jobs/{job['id']}" for job in first["data"] + second["data"]] == jobs[::-1]
        assert server.http.get("/v1/jobs", headers=bob).json()["data"] == []
        for method, path in (("GET", jobs[0]), ("GET", f"{jobs[0]}/result"), ("DELETE", jobs[0])):
            error_of(server.http.request(method, path, headers=bob), 404)
        assert all(ended(server, job) for job in jobs)
        assert b"ann-key" not in (tmp_path / "jobs.sqlite").read_bytes()
        server.http.delete(jobs[1])
        after = {"after": first["last_id"]}
        assert server.http.get("/v1/jobs", params=after).json()["last_id"] == second["last_id"]
        error_of(server.http.get("/v1/jobs", params=after, headers=bob), 404)
    admin = {"authorization": "Bearer admin-key"}
    with serving(tmp_path, "--api-key", "bob-key", "--admin-key", "admin-key") as server:
        error_of(server.http.get(jobs[0], headers=ann), 401)  # her key has been rotated out
        error_of(server.http.get(jobs[0], headers=bob), 404)
        assert len(server.http.get("/v1/jobs", headers=admin).json()["data"]) == 2
        assert "welcome" in server.http.get(f"{jobs[0]}/result", headers=admin).text
        assert server.http.delete(jobs[0], headers=admin).json()["deleted"]
        assert "--admin-key" in server.http.post("/load", headers=bob).json()["error"]
        assert "missing" in server.http.post("/load", headers=admin).json()["error"]
    with serving(tmp_path, "--job-retention", 0):
        wait_until(
            lambda: not stored(tmp_path, "SELECT 1 FROM jobs UNION SELECT 1 FROM transcripts")
        )


def test_two_servers_share_a_folder_but_never_a_job(tmp_path):
    with serving(tmp_path, env=held_from(0.9, many_windows())) as first:
        job = submit(first, many_windows())
        wait_until(lambda: first.http.get(job).json()["progress"])
        first.process.send_signal(signal.SIGSTOP)
        while is_locked(tmp_path):  # it must not freeze in mid-transaction
            first.process.send_signal(signal.SIGCONT)
            first.http.get("/health")
            first.process.send_signal(signal.SIGSTOP)
        with serving(tmp_path) as second:
            assert (
                spoken.landmarks_in(result(second, submit(second, three_windows())).text) == THREE
            )
            assert second.http.get(job).json()["status"] == "running"
            assert second.log.count(" job number=") <= 1
            wait_until(lambda: second.metric("jobs_running") == 0)
            first.process.kill()
            assert spoken.landmarks_in(result(second, job).text) == NAMES


def is_locked(folder):
    with contextlib.closing(sqlite3.connect(folder / "jobs.sqlite", 0.2)) as db:
        try:
            db.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            return True
    return False


def test_rttm_has_the_name_of_the_uploaded_file(server):
    files = {"file": ("calls/Monday 1.wav", wav(np.outer(spoken.samples("yes"), (1, 0))))}
    fields = {"response_format": "rttm", "split_channels": True}
    direct = server.http.post(TRANSCRIPTIONS, files=files, data=fields).text
    job = "/v1/jobs/" + server.http.post("/v1/jobs", files=files, data=fields).json()["id"]
    stored = result(server, job, response_format="rttm").text
    assert direct.split()[:2] == stored.split()[:2] == ["SPEAKER", "Monday_1"]
    server.http.delete(job)
