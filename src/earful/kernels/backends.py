"""Chooses where a model runs. Each backend's imports wait until it is chosen."""

import importlib.util
import logging

from earful.errors import ModelError
from earful.host.resources import installed_gpu
from earful.kernels.opening import Backend, Source
from earful.request.settings import EngineSettings

log = logging.getLogger(__name__)

_INSTALL_TORCH = "install PyTorch, as in pip install '.[gpu]'"


def open_backend(family_name: str, source: Source, settings: EngineSettings) -> Backend:
    is_required = settings.gpu in ("cuda", "metal") or settings.engine == "torch"
    # PyTorch takes seconds to import, so it is not asked whether there is a GPU.
    is_wanted = is_required or (settings.gpu == "auto" and installed_gpu())
    if is_wanted and importlib.util.find_spec("torch"):
        if backend := _open_on_torch(source, settings, is_required):
            return backend
    elif is_required:
        raise ModelError(f"{family_name} on a GPU needs the gpu extra: {_INSTALL_TORCH}")
    elif is_wanted:
        log.warning("using the CPU; to use the %s, %s", installed_gpu(), _INSTALL_TORCH)
    from earful.kernels.cpu import CpuBackend

    return CpuBackend(source, settings)


def _open_on_torch(source: Source, settings: EngineSettings, is_required: bool) -> Backend | None:
    try:
        from earful.kernels.torch.backend import TorchBackend
        from earful.kernels.torch.devices import choose_devices
    except (ImportError, OSError) as error:  # one of CUDA's libraries is missing or does not fit
        if is_required:
            raise ModelError(f"PyTorch cannot be imported: {error}") from None
        log.warning("using the CPU: PyTorch cannot be imported (%s)", error)
        return None
    devices = choose_devices(settings, source.value_count)
    return TorchBackend(source, settings, devices) if devices or is_required else None
