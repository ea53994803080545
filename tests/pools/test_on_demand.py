"""--on-demand and --idle-unload, on real server processes."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from websockets.sync.client import connect

from earful.models.store.locate import locate
from harness import races, spoken
from harness.server import Server, wait_until
from tests import programs
from tests.server.helpers import error_of

YES = spoken.PATHS["yes"]


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    path = tmp_path_factory.mktemp("on_demand") / "linked"
    path.symlink_to(locate("tiny"))
    return path


@pytest.fixture(scope="module")
def frugal(link):
    with Server("--on-demand", link, "--idle-unload", 0.2) as running:
        yield running


def state_of(server):
    (listed,) = server.http.get("/v1/models").json()["data"]
    return listed["state"]


def maps_weights(server):
    return any(region.path.endswith("weights.bin") for region in server.usage.memory_maps())


def wait_for_unload(server):
    wait_until(lambda: state_of(server) == "unloaded" and not maps_weights(server))


def test_a_model_comes_with_its_first_requests_and_goes_when_idle(frugal):
    assert state_of(frugal) == "unloaded"
    assert not maps_weights(frugal)
    with ThreadPoolExecutor(3) as clients:
        texts = list(clients.map(lambda _: frugal.transcribe(YES)["text"], range(3)))
    assert [spoken.landmarks_in(text) for text in texts] == [["yes"]] * 3
    assert frugal.log.count("on demand") == 1
    wait_for_unload(frugal)
    assert frugal.http.get("/health").status_code == 200
    assert frugal.metric("models_in_memory") == 0


def test_an_open_connection_holds_its_model(frugal):
    with connect(f"ws://127.0.0.1:{frugal.port}/v1/realtime") as socket:
        assert json.loads(socket.recv())["type"] == "session.created"
        frugal.transcribe(YES)
        with pytest.raises(TimeoutError):
            wait_until(lambda: state_of(frugal) != "loaded", 0.6)
        assert maps_weights(frugal)
    wait_for_unload(frugal)


def test_a_failed_load_is_a_503_and_a_job_waits_for_the_next(frugal, link):
    wait_for_unload(frugal)
    away = link.rename(link.with_name("away"))
    reply = frugal.post(YES)
    message = error_of(reply, 503)["message"]
    assert "could not be loaded" in message and "'linked'" in message
    assert str(link.parent) not in message and "retry-after" in reply.headers
    assert state_of(frugal) == "failed"
    assert frugal.http.get("/health").status_code == 200
    job = f"/v1/jobs/{frugal.post(YES, route='/v1/jobs').json()['id']}"
    wait_until(lambda: "could not be loaded" in frugal.http.get(job).text)
    away.rename(link)
    wait_until(lambda: frugal.http.get(job).json()["status"] == "done")
    assert spoken.landmarks_in(frugal.transcribe(YES)["text"]) == ["yes"]


def test_requests_that_race_unloads_are_all_served():
    """A real model loads too slowly for a test, so benchmarks/models/auto.py races that."""
    folders = Path(__file__).parent / "instant_model", Path(__file__).parents[2]
    env = {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    with Server("--model", "tiny", "--idle-unload", 0.01, env=env) as server:
        assert races.race_unloads(server, YES, 300, 0.01) == {200: 300}
        assert races.count_unloads(server) >= 30


def test_more_models_than_may_be_loaded_are_refused():
    done = programs.earful("serve", "-m", "tiny", "-m", "base", "--max-loaded", 1)
    assert done.returncode == 1
    assert "offer the others with --on-demand" in done.stderr
