"""A job outlives what is no fault of its own, on real server processes."""

import resource
import signal
import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful.jobs.records import Job, dump_result
from earful.jobs.store import Store
from earful.jobs.turns import AT_ONCE, Turns
from earful.transcript import Skipped
from harness import spoken
from harness.audio import wav
from harness.server import Server, wait_until
from tests.jobs.test_jobs import ended, result, serving, stored, submit
from tests.server.helpers import HELLO, THREE, Switches, error_of, three_windows


@pytest.fixture(scope="module")
def switches(tmp_path_factory):
    return Switches(tmp_path_factory.mktemp("switches"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def server(folder, switches):
    with serving(folder, "--job-tries", 3, env=switches.env) as running:
        yield running


def audio_of(folder, job):
    return folder / "audio" / job.split("/")[-1]


def why_waiting(server, job):
    def look():
        found = server.http.get(job).json()
        assert found["status"] in ("queued", "running"), found
        return found.get("warnings")

    return wait_until(look)[0]


def test_a_job_outlives_restarts_that_cannot_run_it(tmp_path, switches):
    with switches.on("stand still"), serving(tmp_path, env=switches.env) as server:
        job = submit(server, three_windows(), timestamp_granularities="word")
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(60)
    with serving(tmp_path, "--max-duration", 5) as server:
        assert "--max-duration" in why_waiting(server, job)
    with serving(tmp_path, "--engine", "gguf") as server:
        wait_until(lambda: "cannot time words" in why_waiting(server, job))
        assert "welcome" in result(server, submit(server, HELLO)).text  # it holds no other job up
    assert audio_of(tmp_path, job).read_bytes() == three_windows()
    with serving(tmp_path) as server:
        words = result(server, job, timestamp_granularities="word").json()["words"]
        assert spoken.landmarks_in(" ".join(word["word"] for word in words)) == THREE
        assert "warnings" not in server.http.get(job).json()


def test_a_job_runs_only_on_its_own_model_unless_it_is_moved(tmp_path, switches, ggml_tiny):
    with switches.on("stand still"), serving(tmp_path, env=switches.env) as server:
        kept, moved = (submit(server, three_windows()) for _ in range(2))
    with Server("--model", ggml_tiny, "--engine", "gguf", "--data-dir", tmp_path) as other:
        assert "its model, tiny" in why_waiting(other, kept)
        error_of(other.http.post(f"{moved}/retry", data={"model": "tny"}), 404)
        again = other.http.post(f"{moved}/retry", data={"model": ggml_tiny.name})
        assert (again.status_code, again.json()["model"]) == (202, ggml_tiny.name)
        assert spoken.landmarks_in(result(other, moved).text) == THREE
        assert other.http.post(f"{kept}/retry").json()["status"] == "queued"
        assert audio_of(tmp_path, kept).read_bytes() == three_windows()
        with Server("--model", "openai/whisper-tiny", "--data-dir", tmp_path):
            words = result(other, kept, timestamp_granularities="word").json()["words"]
        assert spoken.landmarks_in(" ".join(word["word"] for word in words)) == THREE


def test_queued_jobs_wait_out_a_swap_of_the_model(server, switches, ggml_tiny):
    with switches.on("stand still"):
        jobs = [submit(server, HELLO) for _ in range(AT_ONCE + 1)]
        assert server.http.post("/load", data={"model": str(ggml_tiny)}).is_success
    assert "its model, tiny" in why_waiting(server, jobs[-1])
    assert server.http.post("/load", data={"model": "tiny"}).is_success
    assert {result(server, job).headers["x-earful-model"] for job in jobs} == {"tiny"}


def test_a_running_job_is_deleted_where_an_open_file_cannot_be(server, switches, folder):
    with switches.on("be like Windows"), switches.on("stand still"):
        job = submit(server, three_windows())
        wait_until(lambda: server.metric("windows_running"))
        assert server.http.delete(job).json()["status"] == "cancelled"
        assert not audio_of(folder, job).exists()


def test_following_the_position_gives_each_of_the_results_segments_once(server):
    call = np.stack([np.roll(spoken.in_a_row(spoken.SENTENCES, 2.5), by) for by in (0, 9000)], 1)
    job = submit(server, wav(call), split_channels=True, replacements="garden=Yard")
    seen, since_s = [], 0
    while not (peek := server.http.get(job, params={"since": since_s}).json())["ended_at"]:
        if peek["segments"]:
            seen, since_s = seen + peek["segments"], peek["position"]
        time.sleep(0.02)
    whole = result(server, job, response_format="verbose_json").json()["segments"]
    assert "Yard" in "".join(segment["text"] for segment in seen)
    assert (
        seen
        == [{key: each[key] for key in ("start", "end", "text")} for each in whole][: len(seen)]
    )


def test_a_stored_result_says_what_was_skipped(server, folder):
    job = submit(server, HELLO)
    assert "skipped" not in result(server, job).json()
    transcript = Store(folder).transcript(job_id := job.split("/")[-1])
    skipped = replace(transcript, skipped=(Skipped(0.5, 1.0, "unclear"),))
    with Store(folder).database.transaction() as db:
        change = "UPDATE transcripts SET transcript = ? WHERE job = ?"
        db.execute(change, (dump_result(skipped), job_id))
    for format in ("json", "verbose_json"):
        reply = result(server, job, response_format=format).json()
        assert reply["skipped"] == [{"start": 0.5, "end": 1.0, "reason": "unclear"}]


def test_a_passing_engine_error_is_waited_out(server, switches):
    with switches.on("fail prompted windows"):
        job = submit(server, three_windows(), prompt="Hello.")
        assert "engine failed" in why_waiting(server, job)
    assert spoken.landmarks_in(result(server, job).text) == THREE


def test_a_job_that_finally_fails_keeps_its_audio_and_can_be_retried(server, switches, folder):
    with switches.on("fail prompted windows"):
        job, unwanted = (submit(server, HELLO, prompt="Hello.") for _ in range(2))
        failed = ended(server, job)
        ended(server, unwanted)
    assert (failed["status"], failed["can_retry"]) == ("failed", True)
    assert failed["ended_at"] - failed["created_at"] >= 2  # it waited 1 s, and then 2 s
    result(server, submit(server, HELLO))  # the folder has been swept since
    assert audio_of(folder, job).read_bytes() == HELLO
    again = server.http.post(f"{job}/retry")
    assert (again.status_code, again.json()["error"]) == (202, None)
    assert "welcome" in result(server, job).text
    assert "it is done" in error_of(server.http.post(f"{job}/retry"), 409)["message"]
    server.http.delete(unwanted)
    assert not audio_of(folder, unwanted).exists()


def test_a_job_outlives_a_lack_of_descriptors(server, switches):
    pid = server.process.pid
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    with switches.on("stand still"):
        job = submit(server, three_windows())
        wait_until(lambda: server.metric("windows_running"))
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, before[1]))
    try:
        wait_until(lambda: "jobs cannot use" in server.log)
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, before)
    assert spoken.landmarks_in(result(server, job).text) == THREE


def test_the_runner_goes_on_after_an_unexpected_error(server, switches):
    with switches.on("break the runner"):
        job = submit(server, HELLO)
        assert "internal error" in why_waiting(server, job)
    assert "KeyError: 'provoked'" in server.log
    server.http.post(f"{job}/retry")  # or it would go on within 10 s
    assert "welcome" in result(server, job).text


def test_only_audio_that_is_at_fault_is_deleted(server, switches, folder):
    with switches.on("break the runner"):
        job = submit(server, HELLO)
        audio_of(folder, job).write_bytes(b"no audio " * 100)
    server.http.post(f"{job}/retry")
    assert (ended(server, job)["status"], ended(server, job)["can_retry"]) == ("failed", False)
    wait_until(lambda: not audio_of(folder, job).exists())
    assert "audio is gone" in error_of(server.http.post(f"{job}/retry"), 409)["message"]


def test_a_failed_jobs_audio_goes_when_retention_ends(tmp_path, switches):
    flags = ["--job-tries", 1, "--job-retention", 0]
    with serving(tmp_path, *flags, env=switches.env) as server:
        submit(server, HELLO, prompt="fail this window")
        wait_until(lambda: not stored(tmp_path, "SELECT 1 FROM jobs"))
    assert list((tmp_path / "audio").iterdir()) == []


@given(st.lists(st.sampled_from("abcde"), max_size=30))
def test_every_client_gets_a_job_started_and_its_oldest_first(clients):
    blank = dict.fromkeys(Job.__dataclass_fields__, 0)
    jobs = [Job(**blank | {"number": n, "client": client}) for n, client in enumerate(clients)]
    started = Turns().choose(jobs, [])
    assert len(started) == max(len(set(clients)), min(AT_ONCE, len(jobs)))
    for client in clients:
        own = [job for job in started if job.client == client]
        assert own == [job for job in jobs if job.client == client][: len(own)] != []
