"""Loads a Parakeet model on the device that the settings ask for."""

import functools
import math
from pathlib import Path

from earful.engines.base import Model
from earful.engines.parakeet.engine import ParakeetModel
from earful.engines.parakeet.parameters import VERSION, parameters_of
from earful.engines.parakeet.silent_units import firing_units
from earful.errors import ModelError
from earful.kernels.backends import open_backend
from earful.kernels.opening import Source
from earful.models.parakeet.checkpoint import Checkpoint
from earful.request.settings import EngineSettings


def load_parakeet(path: Path, checkpoint: Checkpoint, settings: EngineSettings) -> Model:
    if settings.engine == "gguf" or settings.gpu == "vulkan":
        raise ModelError("--engine gguf and --gpu vulkan run Parakeet only from a GGUF file")
    return ParakeetModel(checkpoint, open_backend("Parakeet", source_of(checkpoint), settings))


def source_of(checkpoint: Checkpoint) -> Source:
    return Source(
        files=checkpoint.files,
        version=VERSION,
        value_count=sum(math.prod(shape) for _, shape in checkpoint.dimensions.tensor_shapes()),
        parameters=functools.partial(parameters_of, checkpoint),
        threads_a_worker=1,
        pruned_parameters=lambda: parameters_of(checkpoint, firing_units(checkpoint)),
    )
