"""The model families, and how each is recognised, read and loaded.

A family's functions are named here rather than imported. Their libraries are slow to import, and
a server needs only those of the models that it serves.
"""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from earful.engines.base import Model
from earful.errors import ModelError, quoted
from earful.host.threads import limit_compute_threads
from earful.models.files.safetensors_folder import read_json
from earful.models.store.locate import blaming_model, locate
from earful.request.settings import EngineSettings


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    model_types: tuple[str, ...] = ()  # in the config.json of a Hugging Face folder
    magic: bytes | None = None  # the first four bytes of a file
    read: str  # takes the path, and gives the model's content with its tensors still on disk
    load: str  # takes the path, that content and the settings, and gives a `Model`


FAMILIES = (
    Family(
        name="Whisper",
        model_types=("whisper",),
        magic=b"lmgg",
        read="earful.models.whisper.reading:read_whisper",
        load="earful.engines.whisper.loading:load_whisper",
    ),
    Family(
        name="Parakeet",
        model_types=("parakeet_tdt",),
        read="earful.models.parakeet.checkpoint:read_parakeet",
        load="earful.engines.parakeet.loading:load_parakeet",
    ),
    Family(
        name="Voxtral",
        model_types=("voxtral", "voxtral_realtime"),
        read="earful.models.voxtral.from_hugging_face:read_voxtral_folder",
        load="earful.engines.gguf.loading:load_on_transcribe_cpp",
    ),
    Family(
        name="GGUF",
        magic=b"GGUF",
        read="earful.models.files.gguf_file:read_gguf",
        load="earful.engines.gguf.loading:load_on_transcribe_cpp",
    ),
)
_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02")


def load_model(name: str, settings: EngineSettings, path: Path | None = None) -> Model:
    """With the `path` at which the model was found before, nothing is downloaded."""
    limit_compute_threads(settings.threads)
    with blaming_model(name):
        path = path or find_model(name)
        model: Model = resolve_name(family_of(path).load)(path, read_model(path), settings)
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
    for family in FAMILIES:
        if family.magic == magic:
            return family
    if magic.startswith(_PICKLE_STARTS):
        raise ModelError("pickled weights are never loaded: save them as safetensors")
    raise ModelError("it is not a GGUF file, a whisper.cpp ggml file or a Hugging Face folder")


def _family_of_folder(folder: Path) -> Family:
    config = read_json(folder / "config.json")
    if not config:
        raise ModelError("it has no config.json")
    model_type = config.get("model_type")
    for family in FAMILIES:
        if model_type in family.model_types:
            return family
    known = ", ".join(known for family in FAMILIES for known in family.model_types)
    raise ModelError(f"its model_type is {quoted(model_type)}, and Earful runs only {known}")
