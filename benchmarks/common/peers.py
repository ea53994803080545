"""The programs that Earful is measured against, on the same weights."""

import contextlib
import functools
import multiprocessing
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import httpx

from benchmarks.common.measure import timed_clients
from earful.models.store.cache import cache_root
from earful.models.store.locate import locate
from harness.server import Server, peak_memory_mib, wait_until

GREEDY = {"language": "en", "beam_size": 1, "best_of": 1}


def earful_at(commit, folder):
    """Gives a `Server` for that commit, with its own cache and this environment's libraries."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    if (builder := folder / "src/earful/kernels/native/build.py").exists():
        subprocess.run([sys.executable, builder], check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "src"], check=True)
    env = {"PYTHONPATH": str(folder / "src"), "EARFUL_CACHE_DIR": str(folder / "cache")}
    return functools.partial(Server, env=env)


def faster_whisper_folder(model):
    folder = cache_root(None) / "benchmark" / f"ctranslate2-{model}"
    if not (folder / "tokenizer.json").exists():
        convert = [Path(sys.executable).with_name("ct2-transformers-converter"), "--force"]
        flags = ["--model", locate(model), "--output_dir", folder, "--quantization", "int8"]
        subprocess.run([*convert, *flags, "--copy_files", "tokenizer.json"], check=True)
    return str(folder)


def run_faster_whisper(model, paths, clients, threads, workers, batched=False, timestamps=False):
    """In a process of its own, so that its memory and threads are its own."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as process:
        folder = faster_whisper_folder(model)
        arguments = (folder, paths, clients, threads, workers, batched, timestamps)
        return process.submit(_faster_whisper, *arguments).result()


def _faster_whisper(folder, paths, clients, threads, workers, batched, timestamps):
    began = time.monotonic()
    sys.modules["torch"] = sys.modules["transformers"] = None  # only its converters want them
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = WhisperModel(
        folder, "cpu", compute_type="int8", cpu_threads=threads, num_workers=workers
    )
    start_up_s = time.monotonic() - began
    runner = BatchedInferencePipeline(model) if batched else model

    def transcribe(path):
        segments, _ = runner.transcribe(str(path), without_timestamps=not timestamps, **GREEDY)
        return "".join(segment.text for segment in segments)

    if len(paths) > 1:
        transcribe(paths[0])  # warm-up
    result = timed_clients(transcribe, paths, clients)
    return result | {"start_up_s": start_up_s, "peak_mib": peak_memory_mib(os.getpid())}


def run_whisper_server(binary, model, paths, clients, threads):
    weights = cache_root(None) / "benchmark" / f"ggml-{model}-q8_0.bin"
    if not weights.exists():
        quantize = [sys.executable, "-m", "earful", "quantize", model, weights, "--type", "Q8_0"]
        subprocess.run(quantize, check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    began = time.monotonic()
    command = [binary, "-m", weights, "-t", str(threads), "--port", str(port), "-nt", "-bo", "1"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=3600) as http:

            def is_ready():
                with contextlib.suppress(httpx.TransportError):
                    return http.get("/health").status_code == 200

            def transcribe(path):
                return http.post("/inference", files={"file": path.read_bytes()}).json()["text"]

            wait_until(is_ready)
            start_up_s = time.monotonic() - began
            result = timed_clients(transcribe, paths, clients)
        return result | {"start_up_s": start_up_s, "peak_mib": peak_memory_mib(process.pid)}
    finally:
        process.kill()
        process.wait()
