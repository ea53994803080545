"""Writes a model in one of ggml's formats: Whisper as a ggml .bin, and Voxtral as GGUF."""

from pathlib import Path

from earful.errors import ModelError, quoted
from earful.models.files.ggml_tensor import Type, type_named
from earful.models.files.gguf_file import Gguf, write_gguf
from earful.models.voxtral.from_voxtral_cpp import in_own_dialect
from earful.models.voxtral.layout import ARCHITECTURES
from earful.models.voxtral.precision import stored_as
from earful.models.whisper.checkpoint import Checkpoint
from earful.models.whisper.ggml_bin import write_whisper_bin


def write_model(model: object, type_name: str | None, path: Path) -> None:
    """If `type_name` is None, the weights keep the precision that they have."""
    type = type_named(type_name.removesuffix("_M")) if type_name else None
    if isinstance(model, Checkpoint):
        write_whisper_bin(model, Type.F32 if type is None else type, path)
    elif not isinstance(model, Gguf):
        raise ModelError("only Whisper and Voxtral can be quantized. Parakeet is served in int8")
    elif model.architecture in ARCHITECTURES:
        write_gguf(stored_as(in_own_dialect(model), type), path)
    else:
        kind = quoted(model.architecture)
        raise ModelError(f"only Whisper and Voxtral can be quantized, and this is {kind}")
