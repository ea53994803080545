"""The machine's integer peak, and the arithmetic that a workload needs."""

import ctypes
import math
import platform
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.common.measure import timed
from earful.engines.networks.whisper.fold import plan_fold
from earful.host.resources import usable_cores
from earful.kernels.native.build import SOURCES, own_target, path_flags, zig_cc
from earful.kernels.native.paths import runnable_paths
from earful.models.store.locate import locate
from earful.models.whisper.from_hugging_face import read_whisper_folder
from earful.window import MAX_WINDOW_S, SAMPLE_RATE

_TILES = 200_000  # about a tenth of a second
_PARAKEET_GOP_A_SECOND = 13.3  # of audio, in the encoder's linear layers, less their silent units


def describe():
    details = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = details.partition("model name")[2].partition("\n")[0].strip("\t: ")
    path = runnable_paths()[0]
    return {
        "cpu": name or platform.processor(),
        "cores": usable_cores(),
        "kernels": path,
        "peak_gops": round(peak_gops(path)),
    }


def peak_gops(path):
    """The kernels' inner loop on every core, with all its data in the first-level cache."""
    with tempfile.TemporaryDirectory() as folder:
        sources = [Path(__file__).with_name("peak.c"), f"-I{SOURCES}"]
        flags = [*path_flags(path), "-shared", "-o", f"{folder}/peak.so"]
        subprocess.run([*zig_cc(path, own_target()), *sources, *flags], check=True)
        multiply = ctypes.CDLL(f"{folder}/peak.so").multiply_tiles
    multiply.restype, cores = ctypes.c_double, usable_cores()
    with ThreadPoolExecutor(cores) as threads:
        runs = [timed(lambda: sum(threads.map(multiply, [_TILES] * cores))) for _ in range(12)]
    return max(operations / wall_s for operations, wall_s in runs) / 1e9


def needed_gop(model, clips):
    """The folded model's matrix multiplications, with long recordings cut into equal windows."""
    if model in ("auto", "parakeet"):
        return _PARAKEET_GOP_A_SECOND * sum(clip.seconds for clip in clips)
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
