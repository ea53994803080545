"""The machine's arithmetic peak, and the arithmetic that a workload needs."""

import math
import platform
from pathlib import Path

import numpy as np
import threadpoolctl

from benchmarks.measure import timed
from earful.engines.whisper.fold import plan_fold
from earful.host.resources import usable_cores
from earful.models.store.locate import locate
from earful.models.whisper.from_hugging_face import read_whisper_folder
from earful.window import MAX_WINDOW_S, SAMPLE_RATE

_MATRIX_SIZE = 2048


def describe():
    details = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = details.partition("model name")[2].partition("\n")[0].strip("\t: ")
    matrix = np.ones((_MATRIX_SIZE, _MATRIX_SIZE), np.float32)
    with threadpoolctl.threadpool_limits(usable_cores()):
        best_s = min(timed(np.matmul, matrix, matrix)[1] for _ in range(8))
    return {
        "cpu": name or platform.processor(),
        "cores": usable_cores(),
        "features": [
            flag for flag in ("avx2", "avx512f", "vnni", "amx", "asimddp") if flag in details
        ],
        "peak_gflops": round(2 * _MATRIX_SIZE**3 / best_s / 1e9, 1),
    }


def needed_gflop(model, clips):
    """The folded model's matrix multiplications, with long recordings cut into equal windows."""
    checkpoint = read_whisper_folder(locate(model))
    sizes, total = checkpoint.dimensions, 0
    width = sizes.width
    for clip in clips:
        windows = math.ceil(clip.seconds / MAX_WINDOW_S)
        positions = len(plan_fold(int(clip.seconds / windows * SAMPLE_RATE), True).positions)
        encoder_layer = 4 * width**2 + 2 * width * sizes.encoder_hidden + 2 * positions * width
        per_position = sizes.encoder_layers * encoder_layer + sizes.decoder_layers * 2 * width**2
        decoder_layer = 6 * width**2 + 2 * width * sizes.decoder_hidden + 2 * positions * width
        per_token = sizes.decoder_layers * decoder_layer + sizes.vocabulary_size * width
        tokens = len(checkpoint.vocabulary.encode(clip.text.lower()))
        total += 2 * (windows * positions * per_position + tokens * per_token)
    return total / 1e9
