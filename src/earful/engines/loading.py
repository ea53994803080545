"""Chooses the engine for a model and loads it."""

from pathlib import Path

from earful.engines.base import Model
from earful.engines.whisper.engine import WhisperModel
from earful.engines.whisper.onnx_runtime import OnnxWeights
from earful.models.huggingface import read_whisper_folder
from earful.models.locate import blaming_model, locate
from earful.settings import EngineSettings


def load_model(name: str, settings: EngineSettings) -> Model:
    with blaming_model(name):
        return _load(locate(name), settings)


def _load(path: Path, settings: EngineSettings) -> Model:
    checkpoint = read_whisper_folder(path)
    return WhisperModel(checkpoint, OnnxWeights(checkpoint, settings), settings.fold)
