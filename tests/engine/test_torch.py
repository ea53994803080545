"""What only the PyTorch runtime does. It shares the other engine tests."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import earful
from earful import Options
from earful.engines.whisper.onnx.scoring import Scorer
from earful.engines.whisper.search.rules import Rules
from earful.engines.whisper.torch.network import Network
from earful.engines.whisper.torch.scoring import TorchScorer
from earful.window import Window
from harness import corpus, spoken
from harness.server import Server
from tests import programs
from tests.engine.conftest import Rig, text_of, token_ids

WINDOWS = [Window(spoken.samples(name)) for name in spoken.SENTENCES]


@pytest.fixture(scope="module")
def rig():
    return Rig("torch", "tiny")


@given(
    seed=st.integers(0, 1000),
    requests=st.lists(
        st.tuples(
            st.booleans(),
            st.sampled_from(
                [(), (50364,), (50364, 5), (50364, 5, 50400), (50364, 5, 50400, 50400)]
            ),
            st.sampled_from([0, 0.3, 1]),
            st.integers(1, 4),
        ),
        min_size=1,
        max_size=4,
    ),
)
def test_the_device_chooses_as_the_host_does(rig, seed, requests):
    vocabulary, random = rig.checkpoint.vocabulary, np.random.default_rng(seed)
    logits = 8 * random.standard_normal((len(requests), vocabulary.size), np.float32)
    choices = [
        Rules(vocabulary, timed, seed % 2).choice(said, heat, random.random(), 1 if heat else count)
        for timed, said, heat, count in requests
    ]
    found = TorchScorer(vocabulary, torch.device("cpu")).choose(torch.tensor(logits), choices)
    for row, choice, own in zip(logits, choices, found, strict=True):
        expected = Scorer(vocabulary).score(row, choice)
        tokens, logprobs = own[:, : choice.count].tolist()
        assert dict(zip(tokens, logprobs, strict=True)) == pytest.approx(
            dict(zip(expected.tokens, expected.logprobs, strict=True)), abs=1e-3
        )


def test_a_step_fetches_once_and_never_a_row_of_logits(rig, monkeypatch):
    fetched, to_host = [], torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda t: fetched.append(t.numel()) or to_host(t))
    for name in (
        "item",
        "tolist",
        "__bool__",
        "__int__",
        "__index__",
        "nonzero",
    ):  # each would wait
        monkeypatch.setattr(torch.Tensor, name, None)
    options = [Options(word_timestamps=True), Options(beam_size=2), Options(temperature=0.5)]
    for key, own in enumerate(options):
        rig.engine.admit(key, Window(spoken.samples("garden"), own, speech=((0, 3),)))
    outcomes = {}
    while len(outcomes) < len(options):
        fetched.clear()
        outcomes |= rig.engine.step(range(len(options)))
        assert len(fetched) <= 1
        assert sum(fetched) < rig.checkpoint.vocabulary.size
    assert all("garden" in text_of(outcome) for outcome in outcomes.values())


def short_of_memory(monkeypatch, stage, is_too_much):
    original, failures = getattr(Network, stage), []

    def limited(network, *arguments):
        if is_too_much(*arguments):
            failures.append(stage)
            raise torch.OutOfMemoryError("CUDA out of memory")
        return original(network, *arguments)

    monkeypatch.setattr(Network, stage, limited)
    return failures


def test_running_out_of_memory_shrinks_the_batch(rig, monkeypatch):
    expected = list(map(token_ids, rig.run(*WINDOWS)))
    encoder = short_of_memory(monkeypatch, "encode", lambda x, *_: len(x) > 1)
    decoder = short_of_memory(monkeypatch, "decode", lambda fed, _: len(fed.scored) > 2)
    assert list(map(token_ids, Rig("torch", "tiny").run(*WINDOWS))) == expected
    assert (len(encoder), len(decoder)) == (1, 2)


def test_when_one_window_does_not_fit_the_caches_shrink(monkeypatch):
    failures = short_of_memory(monkeypatch, "decode", lambda _, caches: len(caches.audio_bias) > 8)
    with earful.Transcriber("tiny", engine="torch", threads=1) as transcriber:
        text = transcriber.transcribe(spoken.in_a_row(spoken.SENTENCES, 3), language="en").text
    assert spoken.landmarks_in(text) == spoken.SENTENCES
    assert failures


def test_half_precision_keeps_the_words(rig):
    half = Rig("torch", "tiny")
    half.runtime = half.engine._runtime = type(rig.runtime)(
        Network(rig.checkpoint, torch.device("cpu"), torch.float16), half.engine.capacity
    )
    window = Window(spoken.samples("yes"), Options(word_timestamps=True))
    assert token_ids(half.run(window)[0]) == token_ids(rig.run(window)[0]) != []


def test_a_server_transcribes_real_speech(real_speech, tiny):
    clips = real_speech("clips", 8)
    with Server("--model", "tiny", "--engine", "torch") as server:
        texts = [server.transcribe(clip.path)["text"] for clip in clips]
        assert "through PyTorch" in server.log
    expected = [tiny.transcribe(clip.path).text for clip in clips]
    assert corpus.error_rate(expected, texts) < 3


def test_a_gpu_without_the_extra_gets_one_line_and_the_cpu(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    (tmp_path / "nvidia-smi").touch(0o755)
    env = {"PYTHONPATH": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = programs.earful("transcribe", spoken.PATHS["hello"], "--model", "tiny", env=env)
    assert "welcome" in done.stdout
    assert [line for line in done.stderr.splitlines() if "[gpu]" in line] == [done.stderr.strip()]


def test_the_gpu_command_needs_few_libraries(tmp_path):
    absent = ["av", "onnx", "onnxruntime", "tiktoken", "fastapi", "platformdirs", "gguf", "jiwer"]
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys; sys.modules |= dict.fromkeys({absent})"
    )
    root = Path(__file__).parents[2]
    env = os.environ | {"PYTHONPATH": f"{tmp_path}:{root / 'src'}", "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-m", "benchmarks.gpu", "--small"]
    done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "times transformers" in done.stdout
