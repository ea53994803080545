"""The one place that imports transcribe-cpp, which also brings ggml's quantizer."""

import contextlib
import ctypes
import functools
import logging
from collections.abc import Callable
from pathlib import Path

from earful.errors import ModelError

try:
    import transcribe_cpp as library
except ModuleNotFoundError:  # pyproject.toml leaves it out where it has no wheel
    raise ModelError(
        "GGUF models and quantizing need transcribe-cpp, which is not installed. Where it has no "
        "wheel, pip builds transcribe-cpp-native with a C++ compiler: "
        "pip install transcribe-cpp==0.4.1"
    ) from None

__all__ = ["library", "quantize_chunk", "recent_errors"]

log = logging.getLogger(__name__)

_ERROR_LEVEL = 3
# The library's exceptions say only "gguf load error". The cause is in its log, so the last few
# errors that it logged are kept here.
recent_errors: list[str] = []


def _forward(level: int, message: str) -> None:
    log.debug("transcribe-cpp: %s", message.strip())
    if level == _ERROR_LEVEL:
        recent_errors[:] = [*recent_errors[-9:], message.strip()]


library.set_log_callback(_forward)


@functools.cache
def quantize_chunk() -> Callable[..., int]:
    """Finds ggml's C function `ggml_quantize_chunk`, which returns how many bytes it wrote.

    Its arguments are the type, the floats, the output, the index of the first element, the
    numbers of rows and columns, and an optional importance matrix.
    """
    main = Path(library.library_path())
    for path in [*main.parent.glob("*ggml-base*"), main]:
        with contextlib.suppress(OSError, AttributeError):
            function = ctypes.CDLL(str(path)).ggml_quantize_chunk
            pointer, count = ctypes.c_void_p, ctypes.c_int64
            function.argtypes = [ctypes.c_int, pointer, pointer, count, count, count, pointer]
            function.restype = ctypes.c_size_t
            return function
    raise ModelError("this platform's build of transcribe-cpp has no quantizer")
