"""Loads a Whisper model on the engine and the device that the settings ask for."""

import dataclasses
import functools
import math
from pathlib import Path

from earful.engines.base import Model
from earful.engines.whisper.engine import WhisperModel
from earful.engines.whisper.parameters import VERSION, parameters_of
from earful.engines.whisper.traits import measure_traits
from earful.kernels.backends import open_backend
from earful.kernels.opening import Source
from earful.models.whisper.checkpoint import Checkpoint
from earful.request.settings import EngineSettings


def load_whisper(path: Path, checkpoint: Checkpoint, settings: EngineSettings) -> Model:
    if settings.engine == "gguf" or settings.gpu == "vulkan":
        from earful.engines.gguf.loading import load_on_transcribe_cpp

        return load_on_transcribe_cpp(path, checkpoint, settings)
    backend = open_backend("Whisper", source_of(checkpoint), settings)
    return WhisperModel(checkpoint, backend, settings.fold)


def source_of(checkpoint: Checkpoint) -> Source:
    shapes = checkpoint.dimensions.tensor_shapes()
    output_shape = shapes["decoder.embed_tokens.weight"]
    return Source(
        files=checkpoint.files,
        version=VERSION,
        value_count=sum(map(math.prod, [*shapes.values(), output_shape])),
        parameters=functools.partial(parameters_of, checkpoint),
        measure=lambda *device: dataclasses.asdict(measure_traits(checkpoint, *device)),
        threads_a_worker=4,
        most_rows=32,  # so that 16 windows of a long recording share each read of the weights
    )
