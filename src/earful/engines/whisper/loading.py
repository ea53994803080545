"""Chooses where a Whisper model runs. Each runtime's imports wait until it is chosen."""

import importlib.util
import logging
from pathlib import Path

from earful.engines.base import Model
from earful.engines.whisper.engine import Weights, WhisperModel
from earful.errors import ModelError
from earful.host.resources import installed_gpu
from earful.models.whisper.checkpoint import Checkpoint
from earful.settings import EngineSettings

log = logging.getLogger(__name__)

_INSTALL_TORCH = "install PyTorch, as in pip install '.[gpu]'"


def load_whisper(path: Path, checkpoint: Checkpoint, settings: EngineSettings) -> Model:
    if settings.engine == "gguf" or settings.gpu == "vulkan":
        from earful.engines.gguf.loading import load_on_transcribe_cpp

        return load_on_transcribe_cpp(path, checkpoint, settings)
    return WhisperModel(checkpoint, _weights(checkpoint, settings), settings)


def _weights(checkpoint: Checkpoint, settings: EngineSettings) -> Weights:
    is_required = settings.gpu in ("cuda", "metal") or settings.engine == "torch"
    # PyTorch takes seconds to import, so it is not asked whether there is a GPU.
    is_wanted = is_required or (settings.gpu == "auto" and installed_gpu())
    if is_wanted and importlib.util.find_spec("torch"):
        from earful.engines.whisper.torch.weights import TorchWeights, choose_devices

        if (devices := choose_devices(settings)) or settings.engine == "torch":
            return TorchWeights(checkpoint, settings, devices)
        log.warning("using the CPU: this build of PyTorch cannot use the %s", installed_gpu())
    elif is_required:
        raise ModelError(f"Whisper on a GPU needs the gpu extra: {_INSTALL_TORCH}")
    elif is_wanted:
        log.warning("using the CPU; to use the %s, %s", installed_gpu(), _INSTALL_TORCH)
    from earful.engines.whisper.onnx.runtime import OnnxWeights

    return OnnxWeights(checkpoint, settings)
