"""Reads a model of any format, judged by its content."""

from pathlib import Path
from typing import TYPE_CHECKING

from earful.errors import ModelError
from earful.models.checkpoint import Checkpoint
from earful.models.huggingface import read_whisper_folder
from earful.models.safetensors_folder import read_json

if TYPE_CHECKING:
    from earful.models.ggml.gguf_file import Gguf

_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02")


def read_model(path: Path) -> "Checkpoint | Gguf":
    """A Whisper checkpoint, or else the content of a GGUF file."""
    # The imports wait because `gguf` is slow to import, and most starts do not need it.
    if path.is_dir():
        if read_json(path / "config.json").get("model_type") in ("voxtral", "voxtral_realtime"):
            from earful.models.voxtral.from_hugging_face import read_voxtral_folder

            return read_voxtral_folder(path)
        return read_whisper_folder(path)
    if not path.is_file():  # reading a pipe or a device might never end
        raise ModelError("it is neither a file nor a folder")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"lmgg":
        from earful.models.ggml.whisper_bin import read_whisper_bin

        return read_whisper_bin(path)
    if magic == b"GGUF":
        from earful.models.ggml.gguf_file import read_gguf

        return read_gguf(path)
    if magic.startswith(_PICKLE_STARTS):
        raise ModelError("pickled weights are never loaded: save them as safetensors")
    raise ModelError("it is not a GGUF file, a whisper.cpp ggml file or a Hugging Face folder")
