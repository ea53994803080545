"""Run by test_isolated.py. The tests share one cluster, and build on each other."""

import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness import spoken
from harness.audio import wav
from harness.cluster import two_nodes
from harness.raw_client import open_upload
from harness.server import Server, wait_until
from tests.jobs.test_jobs import result, submit
from tests.server.helpers import HELLO, long_recording


def replicas():
    """This namespace holds only the processes that these tests started."""
    found = psutil.process_iter(["cmdline"])
    return [p for p in found if "ServeReplica:earful" in " ".join(p.info["cmdline"] or ())]


@pytest.fixture(scope="module")
def server():
    flags = ["--ray-max-replicas", 2, "--ray-upscale-delay", 1, "--ray-batch", 3]
    with (
        two_nodes(cores_each=2) as address,
        Server("-m", "tiny", "--ray", address, *flags) as running,
    ):
        yield running


def test_a_backlog_adds_a_replica_and_a_short_request_passes_it(server):
    assert len(replicas()) == 1

    def has_two_replicas():
        return "2 replicas are running" in server.log

    def adds_a_replica_during_one_upload():
        with open_upload(server, long_recording(), language="en"):
            wait_until(lambda: server.metric("requests_running"))
            wait_until(lambda: has_two_replicas() or not server.metric("requests_running"), 150)
        wait_until(lambda: not server.metric("requests_running"))
        return has_two_replicas()

    # A fast CPU ends the recording before Ray has started a replica, so it is sent again.
    wait_until(adds_a_replica_during_one_upload, 150)
    with open_upload(server, long_recording(), language="en"):
        wait_until(lambda: server.metric("windows_running") > 4)  # it reads further ahead now
        assert len({replica.ppid() for replica in replicas()}) == 2  # one on each node
        assert "welcome" in server.transcribe(HELLO)["text"]
        assert server.metric("requests_running") == 1
    wait_until(lambda: server.metric("windows_running") == 0)

    def is_idle():
        return all(replica.cpu_percent(0.5) < 20 for replica in replicas())

    wait_until(is_idle, 20)


def test_killing_a_replica_loses_nothing(server):
    names = spoken.SENTENCES * 12
    audio = wav(spoken.in_a_row(names, 2.5))

    def kills_a_replica_that_holds_windows():
        candidates = wait_until(lambda: found if len(found := replicas()) == 2 else None)
        with ThreadPoolExecutor(1) as thread:
            reply = thread.submit(server.transcribe, audio, language="en")
            wait_until(lambda: server.metric("windows_running") >= 4)
            max(candidates, key=lambda replica: replica.cpu_percent(0.05)).kill()
            assert spoken.landmarks_in(reply.result()["text"]) == names
        return "lost with its replica" in server.log

    # A replica holds no window between two batches. A kill at that moment tests nothing.
    wait_until(kills_a_replica_that_holds_windows, 120)


def test_jobs_and_swaps(server, tmp_path):
    refused = server.http.post("/load", data={"model": str(tmp_path)})
    assert refused.status_code == 400
    assert "no config.json" in refused.text
    old = replicas()
    assert server.http.post("/load", data={"model": "openai/whisper-tiny"}).status_code == 200
    assert "welcome" in result(server, submit(server, HELLO)).text
    wait_until(lambda: not set(old) & set(replicas()))


def test_health_is_503_while_there_is_no_replica(server):
    for replica in replicas():
        replica.kill()
    wait_until(lambda: "no running replica" in server.http.get("/health").text)
    wait_until(lambda: server.http.get("/health").is_success)
    assert "welcome" in server.transcribe(HELLO)["text"]


def test_stopping_removes_the_replicas(server):
    server.process.terminate()
    assert server.process.wait(60) == 0
    wait_until(lambda: not replicas())


def test_threads_may_make_rays_settings_at_once():
    """A load makes them while another thread does, which counts the old model's replicas."""
    from earful.pools.ray.deployment import serve

    def make(_):
        return serve.deployment(name="replica", autoscaling_config={"max_replicas": 2})(dict).name

    interval_s = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert set(threads.map(make, range(200))) == {"replica"}
    finally:
        sys.setswitchinterval(interval_s)
