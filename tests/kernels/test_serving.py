"""The kernels in a real server."""

import json
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from earful.models.store.cache import MANIFEST
from earful.models.store.locate import locate
from harness import spoken
from harness.server import Server
from tests.parakeet.checkpoints import save_random_parakeet

DIGESTS = """
import hashlib, pathlib, sys
import earful
cache, audio, *models = sys.argv[1:]
for model in models:
    print(earful.Transcriber(model, cache_dir=cache).transcribe(audio, vad=False).segments)
files = pathlib.Path(cache).glob("*/weights.bin")
print(*sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files))
"""


def test_conversions_and_results_do_not_depend_on_blas(tmp_path):
    models = ["tiny", save_random_parakeet(tmp_path / "parakeet")]

    def digests(cache, **blas):
        command = [sys.executable, "-c", DIGESTS, tmp_path / cache, spoken.PATHS["yes"], *models]
        return subprocess.check_output(command, env=os.environ | blas, text=True)

    old_core = "Nehalem" if platform.machine() == "x86_64" else "armv8"
    plain = digests("plain", OPENBLAS_NUM_THREADS="1", OPENBLAS_CORETYPE=old_core)
    assert digests("threaded", OPENBLAS_NUM_THREADS="2") == plain
    assert "avg_logprob=-0." in plain
    assert len(plain.splitlines()[-1].split()) == len(models)


def test_log_probabilities_are_the_same_alone_and_under_load(real_speech, server):
    paths = [clip.path for clip in real_speech("clips", 16)]

    def scored(own, path):
        reply = own.transcribe(path, **{"include[]": "logprobs"})
        return reply["text"], reply["logprobs"]

    alone = [scored(server, path) for path in paths]
    with (
        Server("--model", "tiny", "--threads", 4, "--workers", 2) as busy,
        ThreadPoolExecutor(len(paths)) as clients,
    ):
        together = list(clients.map(lambda path: scored(busy, path), paths[::-1]))
        assert busy.metric("batch_size_sum") > 2 * busy.metric("batch_size_count")
    assert together[::-1] == alone
    assert all(len(logprobs) > 3 for _, logprobs in alone)


def test_the_flag_chooses_the_path(tmp_path):
    weights = [locate("tiny") / "model.safetensors"]
    with Server("--model", "tiny", "--kernels", "portable", "--cache-dir", tmp_path) as server:
        assert "welcome" in server.transcribe(spoken.PATHS["hello"])["text"].lower()
        assert "portable kernels" in server.log
    (manifest,) = tmp_path.glob(f"*/{MANIFEST}")
    assert json.loads(manifest.read_text())["origin"] == str(weights[0])
