"""Chooses the engine for a model and loads it. Each engine's imports wait until it is chosen."""

import importlib.util
import logging

from earful.engines.base import Model
from earful.engines.whisper.engine import Weights, WhisperModel
from earful.errors import ModelError
from earful.host.resources import installed_gpu
from earful.models.checkpoint import Checkpoint
from earful.models.locate import blaming_model, locate
from earful.models.reading import read_model
from earful.settings import EngineSettings

log = logging.getLogger(__name__)

_INSTALL_TORCH = "install PyTorch, as in pip install '.[gpu]'"


def load_model(name: str, settings: EngineSettings) -> Model:
    with blaming_model(name):
        path = locate(name)
        source = read_model(path)
        if (
            isinstance(source, Checkpoint)
            and settings.engine != "gguf"
            and settings.gpu != "vulkan"
        ):
            return WhisperModel(source, _whisper_weights(source, settings), settings)
        from earful.engines.gguf.loading import load_on_transcribe_cpp

        return load_on_transcribe_cpp(path, source, settings)


def _whisper_weights(checkpoint: Checkpoint, settings: EngineSettings) -> Weights:
    is_required = settings.gpu in ("cuda", "metal") or settings.engine == "torch"
    # PyTorch takes seconds to import, so it is not asked whether there is a GPU.
    is_wanted = is_required or (settings.gpu == "auto" and installed_gpu())
    if is_wanted and importlib.util.find_spec("torch"):
        from earful.engines.whisper.torch_weights import TorchWeights, choose_devices

        if (devices := choose_devices(settings)) or settings.engine == "torch":
            return TorchWeights(checkpoint, settings, devices)
        log.warning("using the CPU: this build of PyTorch cannot use the %s", installed_gpu())
    elif is_required:
        raise ModelError(f"Whisper on a GPU needs the gpu extra: {_INSTALL_TORCH}")
    elif is_wanted:
        log.warning("using the CPU; to use the %s, %s", installed_gpu(), _INSTALL_TORCH)
    from earful.engines.whisper.onnx_runtime import OnnxWeights

    return OnnxWeights(checkpoint, settings)
