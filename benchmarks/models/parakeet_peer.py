"""Parakeet on transcribe-cpp in Q8_0, called directly, as the peer for the same model."""

import multiprocessing
import os
import queue
from concurrent.futures import ProcessPoolExecutor

from benchmarks.common.measure import timed_clients
from earful.host.files import staged
from earful.models.store.cache import cache_root
from earful.models.store.locate import locate
from harness.audio import read_samples
from harness.models.parakeet_gguf import write_parakeet_gguf
from harness.server import peak_memory_mib


def gguf_file():
    path = cache_root(None) / "benchmark" / "parakeet-Q8_0.gguf"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with staged(path) as draft:
            write_parakeet_gguf(locate("parakeet"), draft)
    return path


def run_transcribe_cpp(paths, clients, threads, workers):
    """In a process of its own, so that its memory and threads are its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_run, gguf_file(), paths, clients, threads, workers).result()


def _run(file, paths, clients, threads, workers):
    import transcribe_cpp

    transcribe_cpp.set_log_callback(lambda _level, _message: None)  # it prints for every clip
    free = queue.Queue()
    for _ in range(workers):
        free.put(transcribe_cpp.Model(file, backend="cpu").session(n_threads=threads))

    def transcribe(path):
        samples, session = read_samples(path), free.get()
        try:
            return session.run(samples.tobytes()).text
        finally:
            free.put(session)

    transcribe(min(paths, key=os.path.getsize))  # warm-up
    return timed_clients(transcribe, paths, clients) | {"peak_mib": peak_memory_mib(os.getpid())}
