import os
import subprocess
import tempfile

# Tests run side by side on few cores, where threads that wait for each other only waste time.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import hypothesis
import platformdirs
import pytest

import earful
from harness import corpus
from harness.server import Server
from tests import programs

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")

# Converting the big models takes minutes, so the slow tests keep them in the user's own cache.
LASTING_CACHE = platformdirs.user_cache_dir("earful")
SLOW_FOLDERS = ("isolated", "jobs", "gguf", "web", "engine", "live")


def pytest_collection_modifyitems(items):
    """Slow files go first, so that no worker is left alone with one at the end."""
    ranks = {folder: rank for rank, folder in enumerate(SLOW_FOLDERS)}
    items.sort(key=lambda item: (ranks.get(item.path.parent.name, len(ranks)), item.path))


@pytest.fixture(scope="session", autouse=True)
def own_cache():
    """Conversions start from nothing, and leave the user's cache alone."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", _hub_home()))
        patch.setenv("XDG_CACHE_HOME", folder)
        for name in os.environ:
            if name.startswith("EARFUL_") and name not in ("EARFUL_CORPUS", "EARFUL_REAL_VOXTRAL"):
                patch.delenv(name)
        patch.setenv("EARFUL_THREADS", "1")
        yield


def _hub_home():
    from huggingface_hub import constants

    return constants.HF_HOME


@pytest.fixture(scope="session")
def tiny():
    with earful.Transcriber("tiny", threads=1) as transcriber:
        yield transcriber


@pytest.fixture(scope="session")
def ggml_tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("ggml") / "ggml-tiny-q8_0.bin"
    assert programs.earful("quantize", "tiny", path, "--type", "Q8_0").returncode == 0
    return path


@pytest.fixture(scope="session")
def server():
    with Server("--model", "tiny") as running:
        yield running


@pytest.fixture(scope="session")
def auto_server():
    """For tests that are marked as slow."""
    with Server("--model", "auto", "--cache-dir", LASTING_CACHE) as running:
        yield running


@pytest.fixture(scope="session")
def real_speech():
    if corpus.corpus_folder() is None:
        programs.skip_except_in_ci("EARFUL_CORPUS names no folder of real speech")
    return corpus.clips


@pytest.fixture
def ffmpeg(tmp_path):
    """Runs a command line in a scratch folder, and returns the bytes of its last word's file."""
    program = programs.needs_program("ffmpeg")

    def run(line):
        words = line.split()
        command = [program, "-nostdin", "-y", "-loglevel", "error", *words]
        done = subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE)
        return done.stdout if words[-1] == "-" else (tmp_path / words[-1]).read_bytes()

    return run
