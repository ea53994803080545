"""Loads a model with transcribe-cpp, first converting it if the library cannot read it as it is."""

from pathlib import Path

from earful.engines.gguf.engine import GgufModel
from earful.engines.gguf.pieces import pieces_of
from earful.engines.gguf.trial import try_file
from earful.models.files.gguf_file import Gguf, read_gguf
from earful.models.quantize import write_model
from earful.models.store.cache import built_once, cache_root
from earful.models.voxtral.from_voxtral_cpp import is_from_voxtral_cpp
from earful.models.whisper.checkpoint import Checkpoint
from earful.request.settings import EngineSettings

_CONVERSION_VERSION = 1


def load_on_transcribe_cpp(
    path: Path, source: Checkpoint | Gguf, settings: EngineSettings
) -> GgufModel:
    is_whisper = isinstance(source, Checkpoint)
    is_ready = path.is_file() and not (isinstance(source, Gguf) and is_from_voxtral_cpp(source))
    # Only a Hugging Face folder is quantized here. A ggml or GGUF file keeps its tensors' types.
    type_name = "Q8_0" if path.is_dir() and settings.precision == "int8" else None
    name = "model.bin" if is_whisper else "model.gguf"

    def build(folder: Path) -> None:
        """If no conversion is needed, the cached folder only records that the file is safe."""
        if not is_ready:
            write_model(source, type_name, folder / name)
        # A bad file can crash transcribe-cpp, so it is first loaded in another process. Whisper
        # needs no such trial, because our own reader has checked the shape of every tensor.
        if not is_whisper:
            try_file(path if is_ready else folder / name)

    root, kind = cache_root(settings.cache_dir), f"ggml-{type_name or 'same'}"
    folder = built_once(root, kind, _CONVERSION_VERSION, source.files, build)
    ready = path if is_ready else folder / name
    if isinstance(source, Checkpoint):
        return GgufModel(ready, source.vocabulary.pieces, settings)
    return GgufModel(ready, pieces_of(source if is_ready else read_gguf(ready)), settings)
