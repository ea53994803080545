"""Loads a Voxtral model on our own engine, or on the GGUF engine where that serves better."""

import functools
import logging
import math
from dataclasses import replace
from pathlib import Path

from earful.engines.base import Model
from earful.engines.voxtral.engine import VoxtralModel
from earful.engines.voxtral.parameters import VERSION, parameters_of
from earful.engines.voxtral.trial import run_trial
from earful.errors import ModelError
from earful.host.resources import installed_gpu, usable_memory_bytes
from earful.kernels.backends import open_backend
from earful.kernels.opening import Source
from earful.models.files.gguf_file import Gguf
from earful.models.voxtral.checkpoint import Checkpoint
from earful.models.voxtral.dialect import checkpoint_of
from earful.models.voxtral.from_voxtral_cpp import in_own_dialect
from earful.request.settings import GIB, EngineSettings

log = logging.getLogger(__name__)

_WORKING_MEMORY_BYTES = GIB  # beside the weights


def load_voxtral(path: Path, content: Gguf, settings: EngineSettings) -> Model:
    if settings.engine == "gguf" or settings.gpu == "vulkan":
        return _on_gguf_engine(path, content, settings)
    if settings.engine != "auto":
        return _on_own_engine(content, settings)
    own = settings
    if settings.gpu == "auto" and _gguf_engine_has_gpu(settings):
        # That GPU beats our kernels on the CPU, so our engine must have it too, or give way.
        if (kind := installed_gpu()) is None:
            return _on_gguf_engine(path, content, settings)
        own = replace(settings, gpu="metal" if kind == "Apple GPU" else "cuda")
    try:
        return _on_own_engine(content, own)
    except (ModelError, OSError) as error:
        fault = str(error)
    log.warning("using the GGUF engine, since Earful's own cannot run this model: %s", fault)
    try:
        return _on_gguf_engine(path, content, settings)
    except ModelError as error:
        raise ModelError(f"{fault}; and on the GGUF engine, {error}") from None


def source_of(checkpoint: Checkpoint) -> Source:
    layout = checkpoint.layout
    tied_output = layout.is_realtime * layout.vocabulary_size * layout.decoder.width
    return Source(
        files=checkpoint.files,
        version=VERSION,
        value_count=sum(map(math.prod, layout.tensor_shapes().values())) + tied_output,
        parameters=functools.partial(parameters_of, checkpoint),
        measure=functools.partial(run_trial, checkpoint),
        most_rows=32,  # a pass with half as many would still mostly wait for the weights
    )


def _on_own_engine(content: Gguf, settings: EngineSettings) -> Model:
    """With `--engine auto`, a doubt is an error, so that the GGUF engine takes over."""
    checkpoint = checkpoint_of(in_own_dialect(content))
    source, is_forced = source_of(checkpoint), settings.engine != "auto"
    value_bytes = 4 if settings.precision == "float32" else 1
    needed_bytes = source.value_count * value_bytes + _WORKING_MEMORY_BYTES
    if not is_forced and settings.gpu != "cuda" and needed_bytes > usable_memory_bytes():
        raise ModelError(f"it needs {needed_bytes / GIB:.1f} GiB of memory")
    backend = open_backend("Voxtral", source, settings)
    if fault := backend.measured["fault"]:
        if not is_forced:
            backend.close()
            raise ModelError(fault)
        log.warning("this model's words may be wrong, so try --engine gguf: %s", fault)
    return VoxtralModel(checkpoint, backend)


def _gguf_engine_has_gpu(settings: EngineSettings) -> bool:
    try:
        from earful.engines.gguf.devices import choose_devices
    except ModelError:  # transcribe-cpp is not installed
        return False
    return bool(choose_devices(replace(settings, device=None)))


def _on_gguf_engine(path: Path, content: Gguf, settings: EngineSettings) -> Model:
    from earful.engines.gguf.loading import load_on_transcribe_cpp

    return load_on_transcribe_cpp(path, content, settings)
