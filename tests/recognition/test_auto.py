"""`auto` at each door. tiny is its Whisper, and its Parakeet has random weights."""

import asyncio
import shutil

import pytest
from safetensors.numpy import load_file, save_file

import earful
from earful.errors import ModelError
from harness import realtime, spoken
from harness.audio import read_samples
from harness.server import Server, wait_until
from tests.parakeet.checkpoints import save_random_parakeet

GARDEN = spoken.PATHS["garden"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """In this folder, `parakeet` names a model that is very sure of its random English words."""
    home = tmp_path_factory.mktemp("auto")
    weights = save_random_parakeet(home / "parakeet") / "model.safetensors"
    tensors = load_file(weights)
    save_file({k: v * 50 if "joint.head" in k else v for k, v in tensors.items()}, weights)
    return home


@pytest.fixture(scope="module")
def auto(home):
    with Server("--auto-fallback", "tiny", cwd=home) as running:
        yield running


def test_english_goes_to_parakeet_and_loads_no_whisper(auto):
    reply = auto.post(GARDEN, response_format="verbose_json", prompt="Hello.")
    body = reply.json()
    assert reply.headers["x-earful-model"] == body["model"] == "parakeet"
    assert {segment["model"] for segment in body["segments"]} == {"parakeet"}
    wait_until(lambda: "status=200 model=parakeet" in auto.log)
    samples = read_samples(GARDEN, realtime.RATE)
    assert realtime.final_text(asyncio.run(realtime.speak(auto, samples, paced=False)))
    assert "loaded 'tiny' on demand" not in auto.log


def test_what_parakeet_cannot_do_is_whispers_own_work(auto, server):
    for request in ({"route": "/v1/audio/translations"}, {"beam_size": 2}):
        reply, plain = auto.post(GARDEN, **request), server.post(GARDEN, **request)
        assert reply.headers["x-earful-model"] == plain.headers["x-earful-model"] == "tiny"
        assert reply.json() == plain.json() | {"model": "auto"}


def test_a_request_or_a_job_can_name_one_of_its_models(auto, server):
    for name in ("parakeet", "tiny"):
        assert auto.post(GARDEN, model=name).headers["x-earful-model"] == name
    job = (
        f"/v1/jobs/{auto.post(GARDEN, route='/v1/jobs', model='openai/whisper-tiny').json()['id']}"
    )
    wait_until(lambda: auto.http.get(job).json()["ended_at"])
    assert auto.http.get(f"{job}/result").json()["text"] == server.transcribe(GARDEN)["text"]


def test_python_gets_it_too(home, monkeypatch):
    monkeypatch.chdir(home)
    other = str(shutil.copytree(home / "parakeet", home / "further-trained"))
    with earful.Transcriber(auto_fallback="tiny", auto_parakeet=other, threads=1) as transcriber:
        assert transcriber.transcribe(GARDEN).models == ("further-trained",)
    with pytest.raises(ModelError, match="--auto-fallback must be a multilingual Whisper"):
        earful.Transcriber("auto", auto_fallback="parakeet")
