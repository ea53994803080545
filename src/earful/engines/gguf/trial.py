"""Tries a GGUF file in a process of its own, since ggml aborts on some bad ones."""

import os
import subprocess
import sys
from pathlib import Path

from earful.errors import ModelError
from earful.host.resources import usable_cores

_TIMEOUT_S = 900
_SPARE_MEMORY_BYTES = 4 << 30
_REFUSED = 3


def try_file(path: Path) -> None:
    # Without -P, a file such as numpy.py in the working folder would be imported and run.
    command = [sys.executable, "-P", "-m", __name__, str(path)]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise ModelError(f"transcribe-cpp did not run it within {_TIMEOUT_S} s") from None
    if done.returncode == _REFUSED:
        raise ModelError(f"transcribe-cpp refuses it: {done.stdout.decode(errors='replace')}")
    if done.returncode:
        raise ModelError("it crashes transcribe-cpp, so it is probably damaged")


def _run(path: Path) -> int:
    from earful.host.transcribe_cpp import library, recent_errors
    from earful.window import SAMPLE_RATE

    if sys.platform == "linux":
        import resource

        limit = 3 * path.stat().st_size + _SPARE_MEMORY_BYTES
        if resource.getrlimit(resource.RLIMIT_DATA)[1] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        session = library.Model(path, backend="cpu").session(n_threads=min(8, usable_cores()))
        session.run([0.0] * SAMPLE_RATE, timestamps="none")
    except library.OutputTruncated:
        pass
    except library.TranscribeError as error:
        print(next(iter(recent_errors), error), flush=True)
        return _REFUSED
    return 0


if __name__ == "__main__":
    os._exit(_run(Path(sys.argv[1])))
