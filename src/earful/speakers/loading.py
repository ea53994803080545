"""Finds and opens the two models, once for the whole process."""

from dataclasses import dataclass
from pathlib import Path

from earful.errors import ModelError, quoted
from earful.host.onnx import open_session
from earful.host.threads import lock_free_in_children
from earful.models.store.locate import blaming_model, expanded
from earful.speakers.networks import Embedder, Segmenter

SEGMENTATION = ("onnx-community/pyannote-segmentation-3.0", "onnx/model.onnx")
EMBEDDING = (
    "csukuangfj/speaker-embedding-models",
    "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
)


@dataclass(frozen=True)
class VoiceModels:
    segmenter: Segmenter
    embedder: Embedder


_lock = lock_free_in_children()
_opened: dict[str | None, VoiceModels] = {}


def open_voice_models(speaker_model: str | None, may_download: bool) -> VoiceModels:
    """`speaker_model` is the path of an embedding model, in place of the hub's."""
    with _lock:
        if speaker_model not in _opened:
            embedder = _embedder(speaker_model, may_download)
            path = _from_hub(*SEGMENTATION, may_download)
            with blaming_model(SEGMENTATION[0]):
                _opened[speaker_model] = VoiceModels(Segmenter(open_session(path, 1)), embedder)
        return _opened[speaker_model]


def _embedder(own_path: str | None, may_download: bool) -> Embedder:
    if not own_path:
        path = _from_hub(*EMBEDDING, may_download)
        with blaming_model(EMBEDDING[0]):
            return Embedder(open_session(path, 1))
    try:
        return Embedder(open_session(expanded(own_path), 1))
    except Exception:  # ONNX Runtime's errors have no base class of their own
        cause = (
            "is not a speaker embedding model in ONNX format that takes (batch, frames, 80)"
            if expanded(own_path).is_file()
            else "is not a file"
        )
        raise ModelError(f"--speaker-model {quoted(own_path, 200)} {cause}") from None


def _from_hub(repository: str, name: str, may_download: bool) -> Path:
    from earful.models.store.hub import cached_file, download_file  # slow to import

    if path := cached_file(repository, name):
        return path
    if not may_download:
        raise ModelError(
            "this server has no models for telling voices apart: start it with --speakers"
        )
    try:
        return download_file(repository, name)
    except ModelError as error:
        cause = error.message.rstrip(".")
        advice = "; --speaker-model takes a copy of it" if repository == EMBEDDING[0] else ""
        raise ModelError(
            f"telling voices apart needs {repository}/{name}, but {cause}{advice}"
        ) from None
