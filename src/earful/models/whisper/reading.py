"""Reads a Whisper model from either of its formats."""

from pathlib import Path

from earful.models.whisper.checkpoint import Checkpoint
from earful.models.whisper.from_hugging_face import read_whisper_folder


def read_whisper(path: Path) -> Checkpoint:
    if path.is_dir():
        return read_whisper_folder(path)
    from earful.models.whisper.ggml_bin import read_whisper_bin  # `gguf` is slow to import

    return read_whisper_bin(path)
