"""What only the PyTorch runtime does. It shares the other engine tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import earful
from earful import Options
from earful.engines.whisper.loading import source_of
from earful.engines.whisper.network import Decoder, Encoder
from earful.engines.whisper.rows import Rows
from earful.kernels.torch.operations import TorchOperations
from earful.window import Window
from harness import corpus, spoken
from harness.server import Server
from tests import programs
from tests.engine.conftest import Rig, text_of, token_ids

WINDOWS = [Window(spoken.samples(name)) for name in spoken.SENTENCES]


@pytest.fixture(scope="module")
def rig():
    return Rig("torch", "tiny")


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


def short_of_memory(monkeypatch, part, stage, is_too_much):
    original, failures = getattr(part, stage), []

    def limited(*arguments, **named):
        if is_too_much(*arguments, **named):
            failures.append(stage)
            raise torch.OutOfMemoryError("CUDA out of memory")
        return original(*arguments, **named)

    monkeypatch.setattr(part, stage, limited)
    return failures


def test_running_out_of_memory_shrinks_the_batch(rig, monkeypatch):
    expected = list(map(token_ids, rig.run(*WINDOWS)))
    encoder = short_of_memory(
        monkeypatch, Encoder, "encode", lambda _, clips, caches: len(clips) > 1
    )
    decoder = short_of_memory(
        monkeypatch, Decoder, "logits", lambda _, scored, **fed: len(scored) > 2
    )
    assert list(map(token_ids, Rig("torch", "tiny").run(*WINDOWS))) == expected
    assert (len(encoder), len(decoder)) == (1, 2)


def test_when_one_window_does_not_fit_the_caches_shrink(monkeypatch):
    failures = short_of_memory(monkeypatch, Rows, "_logits", lambda runtime, _: runtime.rows > 8)
    with earful.Transcriber("tiny", engine="torch", threads=1) as transcriber:
        text = transcriber.transcribe(spoken.in_a_row(spoken.SENTENCES, 3), language="en").text
    assert spoken.landmarks_in(text) == spoken.SENTENCES
    assert failures


def test_half_precision_keeps_the_words(rig):
    half = Rig("torch", "tiny")
    operations = TorchOperations(torch.device("cpu"), torch.float16)
    weights = {
        name: operations.prepare(own) for name, own in source_of(rig.checkpoint).parameters()
    }
    half.engine._runtime = Rows(rig.checkpoint, rig.runtime.traits, operations, weights, 16)
    window = Window(spoken.samples("garden"), Options(word_timestamps=True))
    (halved,), (whole,) = half.run(window), rig.run(window)
    assert token_ids(halved) == token_ids(whole) != []
    assert halved.segments[0].avg_logprob == pytest.approx(whole.segments[0].avg_logprob, abs=0.01)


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
    absent = [
        "av",
        "threadpoolctl",
        "onnxruntime",
        "tiktoken",
        "fastapi",
        "platformdirs",
        "gguf",
        "jiwer",
    ]
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys; sys.modules |= dict.fromkeys({absent})"
    )
    root = Path(__file__).parents[2]
    env = os.environ | {"PYTHONPATH": f"{tmp_path}:{root / 'src'}", "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-m", "benchmarks.gpu", "--small"]
    done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "times transformers" in done.stdout
