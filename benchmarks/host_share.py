"""How much of a decoder step is Python's own work, which the workers of one process cannot share.

The model has large-v3-turbo's layers. Without a GPU they are narrow, which changes only the time
inside PyTorch. It needs no network and no install: PYTHONPATH=src python -m benchmarks.host_share
"""

import time
from dataclasses import replace

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from benchmarks.common.measure import report
from benchmarks.gpu import whisper
from earful.engines.whisper.engine import WhisperEngine
from earful.kernels.torch.devices import choose_devices
from earful.request.options import Options
from earful.request.settings import EngineSettings
from earful.window import SAMPLE_RATE, Window

STEPS = 20


class Stopwatch(TorchFunctionMode):
    """Counts the calls into PyTorch and their time. Most of them let go of the GIL."""

    calls, inside_s = 0, 0.0

    def __torch_function__(self, function, types, arguments=(), named=None):
        began_s = time.thread_time()
        result = function(*arguments, **named or {})
        self.inside_s += time.thread_time() - began_s
        self.calls += function.__name__ != "__get__"
        return result


def measure(checkpoint, network, rows):
    """The medians of a step's seconds in Python, its calls, and its seconds in all."""
    runtime = whisper.ForcedLengths(*network, rows)
    engine, keys = WhisperEngine(checkpoint, runtime, fold=True), range(rows)
    options = Options(temperature_inc=0, compression_ratio_threshold=99)
    for key in keys:
        samples = np.random.default_rng(key).normal(0, 0.1, 10 * SAMPLE_RATE).astype(np.float32)
        engine.admit(key, Window(samples, options, language="en"))
    while not all(task.feeds for task in engine._tasks.values()):
        engine.step(keys)
    steps = []
    for _ in range(STEPS):
        began_s, began_cpu_s = time.perf_counter(), time.thread_time()
        with Stopwatch() as watch:
            assert not engine.step(keys), "a window has ended too early"
        python_s = time.thread_time() - began_cpu_s - watch.inside_s
        steps.append((python_s, watch.calls, time.perf_counter() - began_s))
    return np.median(steps, axis=0)


def main():
    torch.set_num_threads(1)
    device = next(iter(choose_devices(EngineSettings())), torch.device("cpu"))
    is_gpu = device.type != "cpu"
    sizes = (
        whisper.TURBO
        if is_gpu
        else replace(whisper.SMALL, decoder_layers=whisper.TURBO.decoder_layers)
    )
    _, checkpoint = whisper.random_model(sizes)
    network = whisper.on_device(checkpoint, device, torch.float16 if is_gpu else torch.float32)
    for rows in (1, 16, 64):
        python_s, calls, step_s = measure(checkpoint, network, rows)
        share = f", {100 * python_s / step_s:.0f}% of the step" if is_gpu else ""
        report(
            f"a decoder step of {rows} windows, on {device}",
            f"{calls:.0f} calls into PyTorch, and {1000 * python_s:.2f} ms outside them{share}",
        )


if __name__ == "__main__":
    main()
