"""The audio, the loop and the limits that the families share."""

import numpy as np
import torch

from benchmarks.common.measure import report, timed
from earful.kernels.torch.operations import TorchOperations
from earful.window import SAMPLE_RATE

# In standard deviations of the logits: how far below the oracle's best token ours may be.
NEAR_TIE = {torch.float32: 0.005, torch.float16: 0.05}


def utterances(count):
    """Noise of 2 to 15 s, about as long as read sentences are."""
    random = np.random.default_rng(1)
    lengths = (random.uniform(2, 15, count) * SAMPLE_RATE).astype(int)
    return [0.1 * random.standard_normal(length, np.float32) for length in lengths]


def prepared(parameters, device, dtype):
    operations = TorchOperations(device, dtype)
    return operations, {name: operations.prepare(own) for name, own in parameters}


def results_of(engine, windows, in_flight):
    waiting, running, results = list(enumerate(windows)), set(), {}
    while waiting or running:
        while waiting and len(running) < in_flight:
            key, window = waiting.pop()
            engine.admit(key, window)
            running.add(key)
        for key, result in engine.step(list(running)).items():
            if isinstance(result, Exception):
                raise result
            running.remove(key)
            results[key] = result
    return [results[key] for key in range(len(windows))]


def token_ids(result):
    return [token.id for segment in result.segments for token in segment.tokens]


def run_windows(engine, windows, in_flight):
    """Gives the number of tokens."""
    return sum(len(token_ids(result)) for result in results_of(engine, windows, in_flight))


def report_speeds(name, engine, windows):
    """With one window in flight, and with as many as the engine takes."""
    run_windows(engine, windows[: engine.capacity], engine.capacity)  # warms the device up
    for in_flight, own in ((1, windows[:4]), (engine.capacity, windows)):
        tokens, wall_s = timed(run_windows, engine, own, in_flight)
        speed = sum(window.duration_s for window in own) / wall_s
        report(f"{name}, {in_flight} in flight, {tokens} tokens: times real time", f"{speed:.1f}")
