"""What only the PyTorch runtime does. It shares the other engine tests."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.overrides import TorchFunctionMode

import earful
from earful import Options
from earful.engines.whisper.engine import WhisperEngine
from earful.engines.whisper.loading import source_of
from earful.engines.whisper.network import Decoder, Encoder
from earful.engines.whisper.rows import Rows
from earful.kernels import backends, batches
from earful.kernels.interface import CacheShape, window_stops
from earful.kernels.torch import devices
from earful.kernels.torch.operations import TorchOperations
from earful.pools import local
from earful.request.settings import EngineSettings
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


@pytest.fixture
def clock(monkeypatch):
    """The batches' clock, which moves only when a test moves it."""
    clock = SimpleNamespace(now_s=0.0, monotonic=lambda: clock.now_s)
    monkeypatch.setattr(batches, "time", clock)
    return clock


def test_running_out_of_memory_shrinks_the_batch(rig, monkeypatch, clock):
    expected = list(map(token_ids, rig.run(*WINDOWS)))
    encoder = short_of_memory(
        monkeypatch, Encoder, "encode", lambda _, clips, caches: len(clips) > 1
    )
    decoder = short_of_memory(
        monkeypatch, Decoder, "logits", lambda _, scored, **fed: len(scored) > 2
    )
    assert list(map(token_ids, Rig("torch", "tiny").run(*WINDOWS))) == expected
    assert (len(encoder), len(decoder)) == (1, 2)


def test_a_batch_grows_back(clock):
    def work(batch):
        sizes.append(len(batch))
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return batch

    sizes, room = [], 2
    shrinking = batches.ShrinkingBatches(TorchOperations(torch.device("cpu"), torch.half), "", 8)
    assert shrinking.run(work, range(8)) == shrinking.run(work, range(8)) == list(range(8))
    assert sizes == [8, 4, *[2] * 8]
    sizes, room = [], 16
    for count in (8, 8, 9):
        clock.now_s += 60
        shrinking.run(work, range(count))
    assert sizes == [4, 4, 8, 8, 1]


def test_when_one_window_does_not_fit_the_caches_shrink_and_grow_back(monkeypatch, caplog):
    def is_too_much(runtime, _):
        return runtime.rows > 8 and "a worker died" not in caplog.text

    short_of_memory(monkeypatch, Rows, "_logits", is_too_much)
    monkeypatch.setattr(local, "_GROW_AFTER_S", 0.01)
    caplog.set_level("INFO", "earful")
    with earful.Transcriber("tiny", engine="torch", threads=1) as transcriber:
        text = transcriber.transcribe(spoken.in_a_row(spoken.SENTENCES, 3), language="en").text
    assert spoken.landmarks_in(text) == spoken.SENTENCES
    assert re.findall(r"batches up to (\d+)", caplog.text) == ["16", "8", "16"]


class Watching(TorchFunctionMode):
    def __init__(self, observe):
        super().__init__()
        self._observe = observe

    def __torch_function__(self, function, types, arguments=(), named=None):
        self._observe(function, arguments, named or {})
        return function(*arguments, **named or {})


def test_a_device_like_mps_is_used_under_its_lock_with_blocking_copies(rig, monkeypatch):
    monkeypatch.setitem(devices._LOCKS, "cpu", lock := devices._LOCKS["mps"])
    calls = []

    def observe(function, arguments, named):
        calls.append((lock._is_owned(), bool(named.get("non_blocking"))))

    options = Options(word_timestamps=True, beam_size=2)
    with Watching(observe):
        (result,) = rig.run(Window(spoken.samples("yes"), options, speech=((0, 1),)))
    assert result.segments[0].words
    assert set(calls) == {(True, False)}


def test_attention_sees_few_shapes_and_never_runs_on_cudnn(rig):
    shapes, operations = set(), TorchOperations(torch.device("cpu"), torch.float32)
    cache, zeros = operations.new_cache(CacheShape(1, 64, 1, 8)), torch.zeros

    def observe(function, arguments, named):
        if function is torch.nn.functional.scaled_dot_product_attention:
            shapes.add(tuple(tensor.shape for tensor in arguments))

    with Watching(observe):
        for length in range(1, 51):
            cache.extend(zeros(length, 24), operations.places([0] * length, range(length)))
            stops = window_stops([length])
            operations.relative_attention(zeros(length, 24), 1, stops, zeros(2, 8), zeros(99, 8))
    assert sorted(queries[2] for queries, *_ in shapes) == [1, 2, 4, 8, 16, 32, 64]
    assert not torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's GPU works")
def test_a_gpu_that_is_listed_but_fails_gives_way_to_the_cpu(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(backends, "installed_gpu", lambda: "NVIDIA GPU")
    with earful.Transcriber("tiny", threads=1) as transcriber:
        assert "welcome" in transcriber.transcribe(spoken.PATHS["hello"]).text
    assert re.search(r"using the CPU: PyTorch .* fails on cuda:0 \(.+\)", caplog.text)
    with pytest.raises(earful.ModelError, match="no working device: PyTorch"):
        earful.Transcriber("tiny", gpu="cuda")


def test_a_gpu_that_is_too_small_for_the_model_is_left_out(monkeypatch):
    monkeypatch.setattr(devices, "free_bytes", lambda device: 6 << 30)
    assert devices._fault_of(torch.device("cpu"), 5 << 30) is None
    assert "needs 9.0 GiB, and cpu has 6.0 free" in devices._fault_of(torch.device("cpu"), 9 << 30)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's GPU works")
@pytest.mark.parametrize(
    ("listed", "advice"),
    [
        ("8.9, 581.15", ": install the cu130 wheel"),
        ("8.6, 550.54.14", ": install the cu126 wheel"),
        ("6.1, 580.65.06", ": install the cu126 wheel"),
        ("7.5, 470.256.02", "from 470 to 525 or later, and install the cu126 wheel"),
        ("12.0, 570.86.10", "from 570 to 580 or later, and install the cu130 wheel"),
        ("3.7, 470.256.02", "a card this old"),
        ("NVIDIA-SMI has failed", "install NVIDIA's driver"),
    ],
)
def test_a_card_that_pytorch_cannot_use_is_told_its_wheel(tmp_path, monkeypatch, listed, advice):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listed}'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(earful.ModelError, match=advice):
        devices.choose_devices(EngineSettings(gpu="cuda"))


def test_half_precision_keeps_the_words(rig):
    half = Rig("torch", "tiny")
    operations = TorchOperations(torch.device("cpu"), torch.float16)
    weights = {
        name: operations.prepare(own) for name, own in source_of(rig.checkpoint).parameters()
    }
    rows = Rows(rig.checkpoint, rig.runtime.traits, operations, weights, 16)
    half.engine = WhisperEngine(rig.checkpoint, rows, fold=True)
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


@pytest.mark.parametrize(
    ("file", "code", "cause"),
    [
        ("sitecustomize.py", "import sys; sys.modules['torch'] = None", "[gpu]"),
        ("torch.py", "raise OSError('libcudnn.so.9 is missing')", "libcudnn"),
    ],
    ids=["missing", "broken"],
)
def test_a_gpu_without_pytorch_gets_one_line_and_the_cpu(tmp_path, file, code, cause):
    (tmp_path / file).write_text(code)
    (tmp_path / "nvidia-smi").touch(0o755)
    env = {"PYTHONPATH": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = programs.earful("transcribe", spoken.PATHS["hello"], "--model", "tiny", env=env)
    assert "welcome" in done.stdout
    assert [line for line in done.stderr.splitlines() if cause in line] == [done.stderr.strip()]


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
    assert all(f"{name}, " in done.stdout for name in ("Parakeet", "voxtral", "voxtral_realtime"))
