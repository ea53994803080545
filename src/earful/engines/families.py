"""The model families, and how each is recognised, read and loaded.

A family's functions are named here rather than imported. Their libraries are slow to import, and
a server needs only those of the models that it serves.
"""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from earful.engines.base import Model
from earful.errors import ModelError, quoted
from earful.host.threads import limit_compute_threads
from earful.models.files.safetensors_folder import read_json
from earful.models.store.locate import blaming_model, locate
from earful.request.settings import EngineSettings


class Family(NamedTuple):
    read: str  # takes the path, and gives the model's content with its tensors still on disk
    load: str  # takes the path, that content and the settings, and gives a `Model`


_LOAD_WHISPER = "earful.engines.whisper.loading:load_whisper"
_LOAD_PARAKEET = "earful.engines.parakeet.loading:load_parakeet"
_LOAD_GGUF = "earful.engines.gguf.loading:load_on_transcribe_cpp"
_LOAD_VOXTRAL = "earful.engines.voxtral.loading:load_voxtral"
_VOXTRAL = Family("earful.models.voxtral.from_hugging_face:read_voxtral_folder", _LOAD_VOXTRAL)
_ARCHITECTURES = {"voxtral": _VOXTRAL, "voxtral_realtime": _VOXTRAL}
# A Hugging Face folder is known by the model_type in its config.json.
_FOLDERS = {
    "whisper": Family("earful.models.whisper.from_hugging_face:read_whisper_folder", _LOAD_WHISPER),
    "parakeet_tdt": Family("earful.models.parakeet.checkpoint:read_parakeet", _LOAD_PARAKEET),
    **_ARCHITECTURES,
}
# A file is known by its first four bytes.
_FILES = {
    b"lmgg": Family("earful.models.whisper.ggml_bin:read_whisper_bin", _LOAD_WHISPER),
    b"GGUF": Family("earful.models.files.gguf_file:read_gguf", _LOAD_GGUF),
}
_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02")


def load_model(name: str, settings: EngineSettings, path: Path | None = None) -> Model:
    """With the `path` at which the model was found before, nothing is downloaded."""
    limit_compute_threads(settings.threads)
    with blaming_model(name):
        path = path or find_model(name)
        content = read_model(path)
        # A GGUF file names its architecture, for which we may have an engine of our own.
        family = _ARCHITECTURES.get(getattr(content, "architecture", ""))
        model: Model = resolve_name((family or family_of(path)).load)(path, content, settings)
        return model


def find_model(name: str) -> Path:
    """Downloads it if need be, but not the weights of a model that no family can run."""
    return locate(name, family_of)


def read_model(path: Path) -> Any:
    return resolve_name(family_of(path).read)(path)


def family_of(path: Path) -> Family:
    """A model is judged by its content, never by its name."""
    if path.is_dir():
        return _family_of_folder(path)
    if not path.is_file():  # reading a pipe or a device might never end
        raise ModelError("it is neither a file nor a folder")
    with path.open("rb") as file:
        magic = file.read(4)
    if family := _FILES.get(magic):
        return family
    if magic.startswith(_PICKLE_STARTS):
        raise ModelError("pickled weights are never loaded: save them as safetensors")
    raise ModelError("it is not a GGUF file, a whisper.cpp ggml file or a Hugging Face folder")


def _family_of_folder(folder: Path) -> Family:
    config = read_json(folder / "config.json")
    if not config:
        raise ModelError("it has no config.json")
    model_type = config.get("model_type")
    if family := _FOLDERS.get(str(model_type)):
        return family
    known = ", ".join(_FOLDERS)
    raise ModelError(f"its model_type is {quoted(model_type)}, and Earful runs only {known}")
